/* A flame graph as a picture. It has no script, so it can be shown wherever an image can. */
#include "client/export/export.h"
#include "client/export/process_tree.h"
#include "client/view/text.h"

#define WIDTH 1200
#define MARGIN 16
#define GRAPH_WIDTH (WIDTH - 2 * MARGIN)
#define HEADING_HEIGHT 68
#define ROW_HEIGHT 18
#define NARROWEST 0.2
#define PADDING 4
#define CHARACTER_WIDTH 6.65 /* of a monospaced font at 11 px */
#define FEWEST_CHARACTERS 3
#define SHORT_LABEL 16
#define HEADING_CHARACTERS 50

enum paint {
    PAINT_PROGRAM,
    PAINT_LIBRARY,
    PAINT_JIT,
    PAINT_KERNEL,
    PAINT_OTHER,
    PAINT_COUNT
};

/* Each function gets its own shade near that of its kind. */
static const struct {
    const char *name;
    int red, green, blue;
} paints[] = {
    [PAINT_PROGRAM] = {"program", 245, 176, 96}, [PAINT_LIBRARY] = {"library", 140, 190, 235},
    [PAINT_JIT] = {"runtime", 140, 208, 150},    [PAINT_KERNEL] = {"kernel", 236, 140, 140},
    [PAINT_OTHER] = {"other", 200, 204, 212},
};

static const char style[] =
    "<style>\n"
    "svg { font: 11px 'DejaVu Sans Mono', Menlo, Consolas, monospace }\n"
    "text { fill: #1b1f27; pointer-events: none; white-space: pre }\n"
    "g:hover rect { stroke: #1b1f27 }\n"
    ".inlined text { font-style: italic }\n"
    ".page { fill: #fbfbfd }\n"
    ".title, .note { font-family: system-ui, 'DejaVu Sans', sans-serif }\n"
    ".title { font-size: 18px; font-weight: 600 }\n"
    ".note { font-size: 12px; fill: #5b6270 }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  .page { fill: #16181d } .title { fill: #eceef2 } .note { fill: #9aa1ae }\n"
    "}\n"
    "</style>\n";

struct box {
    const struct branch *branch;
    const char *name;
    uint32_t depth;
};

struct graph {
    const struct export_job *job;
    struct process_tree tree;
    VEC(struct box) boxes; /* a parent before its children, and those by name */
    double scale;          /* pixels for a weight of 1 */
    uint32_t rows;
};

static void graph_deinit(struct graph *graph)
{
    process_tree_deinit(&graph->tree);
    VEC_DEINIT(&graph->boxes);
}

static int compare_boxes(const void *left, const void *right)
{
    const struct box *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return strcmp(a->name, b->name) ?: (a->branch > b->branch) - (a->branch < b->branch);
}

static void choose_boxes(struct graph *graph)
{
    const struct process_tree *tree = &graph->tree;
    AUTO_FREE uint32_t *depths = xcalloc(tree->branches.count, sizeof(*depths));
    VEC_PUSH(&graph->boxes, {tree->branches.items, "all", 0});
    for (size_t id = BRANCH_ROOT + 1; id < tree->branches.count; id++) {
        const struct branch *branch = &tree->branches.items[id];
        if (branch->total * graph->scale < NARROWEST)
            continue;
        depths[id] = depths[branch->parent] + 1;
        VEC_PUSH(&graph->boxes,
                 {branch, branch->call ? branch_frame(tree, branch)->function : branch->process,
                  depths[id]});
    }
    qsort(graph->boxes.items, graph->boxes.count, sizeof(struct box), compare_boxes);
    graph->rows = graph->boxes.items[graph->boxes.count - 1].depth + 1;
}

/* XML forbids these two, and text_safe() has dealt with all else that it forbids. */
static char *escaped(const char *safe)
{
    g_autoptr(GString) text = g_string_new(safe);
    g_string_replace(text, "\xef\xbf\xbe", "\\xef\\xbf\\xbe", 0);
    g_string_replace(text, "\xef\xbf\xbf", "\\xef\\xbf\\xbf", 0);
    return g_markup_escape_text(text->str, -1);
}

static const struct module *module_of(const struct graph *graph, const struct branch *branch)
{
    uint32_t module = branch->call ? branch_frame(&graph->tree, branch)->module : NO_MODULE;
    return module == NO_MODULE ? NULL : &graph->job->query->profile->modules.items[module];
}

static enum paint paint_of(const struct module *module, const char *name)
{
    if (!module)
        return g_str_equal(name, special_node_name(NODE_KERNEL)) ? PAINT_KERNEL : PAINT_OTHER;
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL)
        return PAINT_KERNEL;
    if (module->kind != PB__MODULE_KIND__MODULE_KIND_ELF)
        return PAINT_JIT;
    return strstr(module->name, ".so") || *module->name == '[' ? PAINT_LIBRARY : PAINT_PROGRAM;
}

static void print_fill(FILE *out, enum paint paint, int shade)
{
    fprintf(out, "fill=\"#%02x%02x%02x\"", (unsigned)(paints[paint].red + shade / 2),
            (unsigned)(paints[paint].green + shade), (unsigned)(paints[paint].blue + shade));
}

static char *amount_of(const struct selection *selection, double weight)
{
    return g_strdup_printf(selection->in_seconds ? "%.6f s" : "%.0f", weight);
}

/* In a little room, a name's start says more than its two ends. */
static char *label_for(const char *name, size_t room)
{
    if (room >= SHORT_LABEL || text_width(name) <= room)
        return text_cut_function(name, room);
    g_autofree char *start =
        g_utf8_substring(name, 0, MIN((glong)room - 1, g_utf8_strlen(name, -1)));
    return text_width(start) < room ? g_strconcat(start, "\u2026", NULL) : text_cut(name, room);
}

static void print_box(const struct graph *graph, const struct box *box, double x)
{
    FILE *out = graph->job->out;
    const struct branch *branch = box->branch;
    const struct module *module = module_of(graph, branch);
    bool inlined = graph->tree.calls.calls.items[branch->call].inlined;
    double width = box->depth ? branch->total * graph->scale : GRAPH_WIDTH;
    uint32_t y = HEADING_HEIGHT + (graph->rows - 1 - box->depth) * ROW_HEIGHT;
    g_autofree char *name = text_safe(box->name), *place = text_safe(module ? module->name : "");
    g_autofree char *amount = amount_of(graph->job->selection, branch->total);
    g_autofree char *tip =
        g_strdup_printf("%s (%s, %.2f%%)%s%s%s", name, amount, 100 * width / GRAPH_WIDTH,
                        module ? " in " : "", place, inlined ? ", inlined" : "");
    g_autofree char *title = escaped(tip);
    fprintf(
        out,
        "<g%s><title>%s</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" ",
        inlined ? " class=\"inlined\"" : "", title, x, y, width - MIN(width / 4, 1),
        ROW_HEIGHT - 1);
    print_fill(out, paint_of(module, box->name), (int)(g_str_hash(box->name) % 37) - 18);
    fputs("/>", out);
    double room = (width - 2 * PADDING) / CHARACTER_WIDTH;
    if (room >= FEWEST_CHARACTERS) {
        g_autofree char *cut = label_for(name, (size_t)room), *label = escaped(cut);
        fprintf(out, "<text x=\"%.2f\" y=\"%u\">%s</text>", x + PADDING, y + ROW_HEIGHT - 6, label);
    }
    fputs("</g>\n", out);
}

static char *hosts_of(const struct query *query)
{
    AUTO(map_deinit) struct map hosts = {0};
    const char *host = "";
    for (size_t i = 0; i < query->profile->streams.count; i++) {
        if (filter_takes_stream(query->filter, i))
            map_put(&hosts, (uintptr_t)(host = query->profile->streams.items[i].host));
    }
    g_autofree char *safe = text_safe(host);
    return hosts.count > 1 ? g_strdup_printf("%zu hosts", hosts.count)
                           : text_cut(safe, HEADING_CHARACTERS);
}

static void print_heading(const struct graph *graph)
{
    static const char *const times[2][2] = {{"CPU time", "Wall time"}, {NULL, "Waiting time"}};
    FILE *out = graph->job->out;
    const struct selection *selection = graph->job->selection;
    g_autofree char *metric =
        text_safe(selection->in_seconds ? times[selection->first_metric][selection->last_metric]
                                        : selection->metric);
    g_autofree char *hosts = hosts_of(graph->job->query);
    g_autofree char *total = selection->in_seconds ? text_duration(selection->total)
                                                   : amount_of(selection, selection->total);
    g_autofree char *title = escaped(metric), *place = escaped(hosts);
    fprintf(out,
            "<text class=\"title\" x=\"%d\" y=\"30\">%s</text>\n"
            "<text class=\"note\" x=\"%d\" y=\"50\">%s on %s, from %" G_GUINT64_FORMAT
            " samples</text>\n",
            MARGIN, title, MARGIN, total, place, selection->samples);
    for (enum paint paint = 0; paint < PAINT_COUNT; paint++) {
        int x = WIDTH - MARGIN - (PAINT_COUNT - (int)paint) * 84 + 30;
        fprintf(out, "<rect x=\"%d\" y=\"40\" width=\"11\" height=\"11\" rx=\"2\" ", x);
        print_fill(out, paint, 0);
        fprintf(out, "/><text class=\"note\" x=\"%d\" y=\"50\">%s</text>\n", x + 16,
                paints[paint].name);
    }
}

struct error *export_svg(const struct export_job *job)
{
    double total = job->selection->total;
    AUTO(graph_deinit)
    struct graph graph = {.job = job, .scale = total > 0 ? GRAPH_WIDTH / total : 0};
    process_tree_init(&graph.tree, job->query, job->selection);
    choose_boxes(&graph);

    uint32_t height = HEADING_HEIGHT + graph.rows * ROW_HEIGHT + MARGIN;
    fprintf(job->out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\">\n%s<rect class=\"page\" width=\"100%%\" height=\"100%%\"/>\n",
            WIDTH, height, WIDTH, height, style);
    print_heading(&graph);
    AUTO_FREE double *next_x = xcalloc(graph.tree.branches.count, sizeof(*next_x));
    VEC_FOREACH(box, &graph.boxes) {
        double x = box->depth ? next_x[box->branch->parent] : MARGIN;
        next_x[box->branch->parent] += box->branch->total * graph.scale;
        next_x[box->branch - graph.tree.branches.items] = x;
        print_box(&graph, box, x);
    }
    fputs("</svg>\n", job->out);
    return NULL;
}
