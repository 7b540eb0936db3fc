#include "client/view/annotation.h"
#include "client/view/text.h"

#include <inttypes.h>

/* Of a part with more rows than this, only those near some weight are shown. */
#define MOST_ROWS_IN_FULL 120
#define CONTEXT_ROWS 4
#define HOT_SHARE 0.05
#define ELLIPSIS "..."
#define NUMBER_WIDTH 8
#define MIN_SIDE_WIDTH 20
#define MAX_SIDE_WIDTH 56

struct printer {
    const struct annotation_view *view;
    const struct annotated *function;
    struct terminal terminal;
    GString *line;
    size_t margin; /* the width of the numbers */
    bool has_waits, of_code;
};

/* Code is cut at its end, where it matters least. For g_free(). */
static char *cut_code(const char *text, size_t width)
{
    g_autofree char *safe = g_strchomp(text_safe(text));
    if (text_width(safe) <= width)
        return g_steal_pointer(&safe);
    char *end = g_utf8_offset_to_pointer(safe, MIN(g_utf8_strlen(safe, -1), (long)width));
    for (*end = 0; text_width(safe) > width - strlen(ELLIPSIS); *end = 0)
        end = g_utf8_prev_char(end);
    return g_strconcat(safe, ELLIPSIS, NULL);
}

/* `style` may be NULL. */
static void flush(const struct printer *printer, const char *style)
{
    g_autofree char *line = cut_code(printer->line->str, printer->terminal.width);
    bool styled = style && printer->terminal.colour;
    fprintf(printer->view->out, "%s%s%s\n", styled ? style : "", line, styled ? STYLE_PLAIN : "");
    g_string_truncate(printer->line, 0);
}

static void print_paragraph(const struct printer *printer, const char *style)
{
    g_autofree char *safe = text_safe(printer->line->str);
    fputs(terminal_style(&printer->terminal, style), printer->view->out);
    text_wrap(printer->view->out, safe, 0, printer->terminal.width);
    fputs(terminal_style(&printer->terminal, STYLE_PLAIN), printer->view->out);
    g_string_truncate(printer->line, 0);
}

static const char *event_name(const struct printer *printer, size_t event)
{
    const struct metric *metric =
        &printer->view->query->profile->metrics.items[METRIC_FIRST_EVENT + event];
    bool hidden = printer->view->basis || metric->is_part ||
                  g_str_equal(metric->name, printer->function->new.metric);
    return hidden ? NULL : metric->name;
}

static void add_number(const struct printer *printer, int width, const char *sign, int places,
                       double value)
{
    g_autofree char *text = g_strdup_printf("%s%.*f", sign, places, value);
    g_string_append_printf(printer->line, "%*s ", width, value == 0 ? "" : text);
}

static void print_titles(struct printer *printer)
{
    const struct annotation *new = &printer->function->new;
    const char *unit = new->in_seconds ? " s" : "";
    if (printer->view->basis)
        g_string_printf(printer->line, "%*s%s %*s%s %*s ", NUMBER_WIDTH - (int)strlen(unit), "Base",
                        unit, NUMBER_WIDTH - (int)strlen(unit), "New", unit, NUMBER_WIDTH,
                        "Change");
    else
        g_string_printf(printer->line, " Share %*s%s %*s%s ", NUMBER_WIDTH - (int)strlen(unit),
                        "Self", unit, NUMBER_WIDTH - (int)strlen(unit), "Total", unit);
    if (printer->has_waits)
        g_string_append_printf(printer->line, "%*s ", NUMBER_WIDTH, "Wait s");
    for (size_t i = 0; i < new->event_count; i++) {
        if (event_name(printer, i))
            g_string_append_printf(printer->line, "%*s ", NUMBER_WIDTH, event_name(printer, i));
    }
    printer->margin = printer->line->len;
    g_string_append(printer->line, printer->of_code ? "Address  Instruction" : "  Line  Source");
    flush(printer, STYLE_STRONG);
}

static void add_numbers(const struct printer *printer, const struct cost *base,
                        const struct cost *cost)
{
    const struct annotation_view *view = printer->view;
    const struct annotation *new = &printer->function->new;
    int places = new->in_seconds ? 3 : 0;
    if (view->basis) {
        double before = base ? base->total * view->base_scale : 0;
        double after = cost ? cost->total * view->new_scale : 0;
        add_number(printer, NUMBER_WIDTH, "", places, before);
        add_number(printer, NUMBER_WIDTH, "", places, after);
        add_number(printer, NUMBER_WIDTH, after > before ? "+" : "", places, after - before);
        return;
    }
    if (cost->total > 0)
        g_string_append_printf(printer->line, "%5.1f%% ", 100 * cost->total / new->cost.total);
    else
        g_string_append(printer->line, "       ");
    add_number(printer, NUMBER_WIDTH, "", places, cost->self);
    add_number(printer, NUMBER_WIDTH, "", places, cost->total);
    if (printer->has_waits)
        add_number(printer, NUMBER_WIDTH, "", 3, cost->wait_s);
    for (size_t i = 0; i < new->event_count; i++) {
        const char *name = event_name(printer, i);
        if (name)
            add_number(printer, (int)MAX(strlen(name), NUMBER_WIDTH), "", 0,
                       cost->events ? cost->events[i] : 0);
    }
}

static char *describe(const struct printer *printer, struct annotation_row row)
{
    const struct annotated_instruction *instruction = row.instruction;
    if (!row.line)
        return g_strdup("");
    if (!instruction) {
        const char *text = row.line->text ?: "";
        return g_strdup_printf("%6u  %s", row.line->number,
                               text + (printer->view->basis ? strspn(text, " ") : 0));
    }
    bool named = *instruction->target;
    return g_strdup_printf("%7" PRIx64 "  %s%s%s%s", instruction->address, instruction->text,
                           named ? " <" : "", instruction->target, named ? ">" : "");
}

static void print_row(const struct printer *printer, struct annotation_row base,
                      struct annotation_row new, enum likeness likeness)
{
    add_numbers(printer, base.cost, new.cost);
    if (printer->view->basis) {
        size_t room = printer->terminal.width - MIN(printer->margin + 3, printer->terminal.width);
        size_t width = CLAMP(room / 2, MIN_SIDE_WIDTH, MAX_SIDE_WIDTH);
        g_autofree char *whole = describe(printer, base);
        g_autofree char *left = cut_code(whole, width);
        g_string_append_printf(printer->line, "%s%*s %c", left, (int)(width - text_width(left)), "",
                               "|~-+"[likeness]);
    }
    g_autofree char *right = describe(printer, new);
    g_string_append(printer->line, right);
    bool is_hot = new.cost &&new.cost->total > HOT_SHARE * printer->function->new.cost.total;
    flush(printer, is_hot ? STYLE_STRONG : NULL);
}

static void print_passage_heading(const struct printer *printer, const struct passage *passage,
                                  const char *side)
{
    if (passage->inlined) {
        g_autofree char *safe = text_safe(passage->function);
        g_autofree char *name = text_cut_function(safe, MAX_SIDE_WIDTH);
        g_string_append_printf(printer->line, "%s (inlined), ", name);
    }
    g_string_append(printer->line, passage->found ?: *passage->file ? passage->file : "No source");
    if (passage->doubt && passage->found)
        g_string_append_printf(printer->line, " may not be the file that was compiled%s", side);
    if (passage->doubt)
        g_string_append_printf(printer->line, ": %s", passage->doubt);
    print_paragraph(printer, passage->doubt && passage->found ? STYLE_WARNING : STYLE_FAINT);
}

/* Says where the instructions that follow came from, unless the one before came from there too. */
static void print_origin(const struct printer *printer, const struct annotation *annotation,
                         struct annotation_row row, const struct annotated_instruction *before)
{
    const struct annotated_instruction *instruction = row.instruction;
    if ((!before || before->host != instruction->host) &&
        (before || !g_str_equal(instruction->host, annotation->function))) {
        g_string_printf(printer->line, "%*sIn %s:", (int)printer->margin, "", instruction->host);
        flush(printer, STYLE_STRONG);
    }
    if (!row.line->number ||
        (before && before->line == instruction->line && before->own_line == instruction->own_line))
        return;
    g_autofree char *file = g_path_get_basename(row.passage->file);
    g_string_printf(printer->line, "%*s%s:%u%s", (int)printer->margin, "", file, row.line->number,
                    row.passage->doubt && row.passage->found ? " (source in doubt)" : "");
    if (row.passage->inlined) {
        g_autofree char *safe = text_safe(row.passage->function);
        g_autofree char *name = text_cut_function(safe, MAX_SIDE_WIDTH);
        g_string_append_printf(printer->line, " [%s, inlined at line %u]", name,
                               annotation->lines.items[instruction->own_line].number);
    }
    const char *text = row.line->text ?: "";
    g_string_append_printf(printer->line, "  %s", text + strspn(text, " "));
    flush(printer, STYLE_FAINT);
}

static bool has_weight(const struct annotation *annotation, bool of_code, uint32_t index)
{
    const struct cost *cost = annotation_row(annotation, of_code, index).cost;
    bool has = cost && (cost->total > 0 || cost->wait_s > 0);
    for (size_t i = 0; cost && cost->events && i < annotation->event_count; i++)
        has |= cost->events[i] > 0;
    return has;
}

static bool *choose_rows(const struct printer *printer, const struct alignment *alignment)
{
    size_t count = alignment->pairs.count;
    bool *shown = xcalloc(count, sizeof(*shown));
    for (size_t i = 0; i < count; i++) {
        const struct pair *pair = &alignment->pairs.items[i];
        if (!printer->view->all && count > MOST_ROWS_IN_FULL &&
            !has_weight(&printer->function->base, printer->of_code, pair->base) &&
            !has_weight(&printer->function->new, printer->of_code, pair->new))
            continue;
        for (size_t near = i - MIN(i, CONTEXT_ROWS); near <= i + CONTEXT_ROWS && near < count;
             near++)
            shown[near] = true;
    }
    return shown;
}

/* Returns how many rows it left out. */
static size_t print_part(struct printer *printer, bool of_code)
{
    const struct annotated *function = printer->function;
    printer->of_code = of_code;
    AUTO(alignment_deinit)
    struct alignment alignment =
        (of_code ? align_instructions : align_lines)(&function->base, &function->new);
    AUTO_FREE bool *shown = choose_rows(printer, &alignment);
    fputc('\n', printer->view->out);
    print_titles(printer);
    struct annotation_row last_base = {0}, last = {0};
    size_t left_out = 0;
    for (size_t i = 0; i < alignment.pairs.count; i++) {
        const struct pair *pair = &alignment.pairs.items[i];
        if (!shown[i]) {
            if (!left_out++ || shown[i - 1])
                fprintf(printer->view->out, "%*s   ...\n", (int)printer->margin, "");
            continue;
        }
        struct annotation_row base = annotation_row(&function->base, of_code, pair->base);
        struct annotation_row new = annotation_row(&function->new, of_code, pair->new);
        if (of_code && new.line)
            print_origin(printer, &function->new, new, last.instruction);
        if (!of_code && new.line &&new.passage != last.passage)
            print_passage_heading(printer, new.passage, "");
        if (!of_code && base.line && base.passage != last_base.passage &&
            (!new.line || (base.passage->doubt && base.passage->found)))
            print_passage_heading(printer, base.passage, " for the base");
        last = new.line ? new : last;
        last_base = base.line ? base : last_base;
        print_row(printer, base, new, pair->likeness);
    }
    return left_out;
}

static void add_cost(const struct printer *printer, const struct annotation *annotation,
                     double scale)
{
    if (!annotation->lines.count) {
        g_string_append_printf(printer->line, "nothing: %s.", annotation->no_code);
        print_paragraph(printer, STYLE_WARNING);
        return;
    }
    const struct cost *cost = &annotation->cost;
    const char *unit = annotation->in_seconds ? " s" : "";
    int places = annotation->in_seconds ? 3 : 0;
    g_string_append_printf(
        printer->line,
        "%.*f%s in its own instructions (%" PRIu64
        " samples), %.*f%s with its callees: %.1f%% of all %s",
        places, cost->self * scale, unit, cost->samples, places, cost->total * scale, unit,
        annotation->whole > 0 ? 100 * cost->total / annotation->whole : 0, annotation->metric);
    g_string_append(printer->line, annotation->in_seconds ? " time" : "");
    if (annotation->no_code)
        g_string_append_printf(printer->line, ". No assembly: %s", annotation->no_code);
    else if (annotation->code_of_one_run)
        g_string_append(printer->line, ". The assembly is that of one run, with its time alone");
    g_string_append_c(printer->line, '.');
    print_paragraph(printer, STYLE_PLAIN);
}

void print_annotation_text(const struct annotation_view *view, const struct annotated *function)
{
    const struct annotation *new = &function->new;
    g_autoptr(GString) line = g_string_new(NULL);
    struct printer printer = {view, function, terminal_of(view->out), line,
                              .has_waits = !view->basis && new->cost.wait_s > 0 &&
                                           !g_str_equal(new->metric, "wait")};
    g_string_printf(line, "%s in %s", new->function, function->module);
    if (view->basis)
        g_string_append_printf(line, ", %s", view->basis);
    print_paragraph(&printer, STYLE_STRONG);
    if (view->basis) {
        g_string_assign(line, "Base: ");
        add_cost(&printer, &function->base, view->base_scale);
        g_string_assign(line, "New: ");
    }
    add_cost(&printer, new, view->new_scale);

    size_t left_out = 0;
    if (view->part != PART_ASSEMBLY)
        left_out += print_part(&printer, false);
    if (view->part != PART_SOURCE && new->instructions.count + function->base.instructions.count)
        left_out += print_part(&printer, true);
    if (left_out)
        fprintf(view->out, "(%zu rows with no samples near them are left out; see --all)\n",
                left_out);
}
