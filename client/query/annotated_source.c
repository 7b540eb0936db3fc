#include "client/query/annotated_source.h"

/* Lines with no code are shown before and after a passage, and in gaps up to this long. */
#define CONTEXT_LINES 2
#define LONGEST_GAP 30

typedef __typeof__(((struct annotation *)0)->lines) line_list;

static int compare_passages(const void *left, const void *right, void *context)
{
    const struct passage *passages = context;
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct passage *a = &passages[i], *b = &passages[j];
    return a->inlined - b->inlined ?: (a->self < b->self) - (a->self > b->self) ?: (i > j) - (i < j);
}

static int compare_lines(const void *left, const void *right, void *context)
{
    const struct annotation *annotation = context;
    const struct annotated_line *a = &annotation->lines.items[*(const uint32_t *)left];
    const struct annotated_line *b = &annotation->lines.items[*(const uint32_t *)right];
    return compare_passages(&a->passage, &b->passage, annotation->passages.items)
               ?: (a->number > b->number) - (a->number < b->number);
}

struct filling {
    struct annotation *annotation;
    line_list lines;
    uint32_t *moved; /* each line's index in those */
    uint32_t passage;
    struct source_text text;
};

static void add_line(struct filling *filling, struct annotated_line line)
{
    g_autofree char *text = source_text_line(&filling->text, line.number);
    line.passage = filling->passage;
    line.text = text ? g_string_chunk_insert(filling->annotation->strings, text) : NULL;
    if (text || line.has_code)
        VEC_PUSH(&filling->lines, line);
}

/* `order` has the indexes of one passage's lines. */
static void add_lines(struct filling *filling, const uint32_t *order, size_t count, bool inlined)
{
    const struct annotated_line *lines = filling->annotation->lines.items;
    int64_t context = inlined ? 0 : CONTEXT_LINES, gap = inlined ? CONTEXT_LINES : LONGEST_GAP;
    int64_t done = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t number = lines[order[i]].number;
        int64_t next = i + 1 < count ? lines[order[i + 1]].number : INT64_MAX;
        int64_t last = !number ? 0 : next - number - 1 <= gap ? next - 1 : number + context;
        for (int64_t before = MAX(done + 1, number - context); before < number; before++)
            add_line(filling, (struct annotated_line){.number = (uint32_t)before});
        filling->moved[order[i]] = (uint32_t)filling->lines.count;
        add_line(filling, lines[order[i]]);
        for (done = number; done < MIN(last, UINT32_MAX); done++)
            add_line(filling, (struct annotated_line){.number = (uint32_t)done + 1});
    }
}

static void read_source(struct filling *filling, struct passage *passage,
                        const struct source_options *options, struct source_evidence evidence)
{
    if (!*passage->file) {
        passage->doubt = "the code has no line information; build it with -g";
        return;
    }
    source_text_init(&filling->text, options, &evidence);
    passage->doubt = filling->text.doubt;
    if (filling->text.path)
        passage->found = g_string_chunk_insert(filling->annotation->strings, filling->text.path);
}

void annotation_add_source(struct annotation *annotation, const struct source_options *options,
                           const char *const *md5s, uint64_t latest_unix_s)
{
    size_t count = annotation->lines.count;
    const struct annotated_line *lines = annotation->lines.items;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
    AUTO_FREE uint32_t *numbers = xcalloc(count, sizeof(*numbers));
    AUTO_FREE uint32_t *moved = xcalloc(count, sizeof(*moved));
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
        annotation->passages.items[lines[i].passage].self += lines[i].cost.self;
    }
    qsort_r(order, count, sizeof(*order), compare_lines, annotation);

    struct passage *passages = xcalloc(annotation->passages.count, sizeof(*passages));
    struct filling filling = {.annotation = annotation, .moved = moved};
    for (size_t first = 0, end = 0; first < count; first = end, filling.passage++) {
        uint32_t id = lines[order[first]].passage;
        struct passage *passage = &passages[filling.passage];
        *passage = annotation->passages.items[id];
        struct source_evidence evidence = {passage->file, md5s[id], latest_unix_s, numbers, 0};
        for (; end < count && lines[order[end]].passage == id; end++) {
            if (lines[order[end]].number)
                numbers[evidence.line_count++] = lines[order[end]].number;
        }
        read_source(&filling, passage, options, evidence);
        add_lines(&filling, order + first, end - first, passage->inlined);
        source_text_deinit(&filling.text);
    }
    VEC_FOREACH(instruction, &annotation->instructions) {
        instruction->line = moved[instruction->line];
        instruction->own_line = moved[instruction->own_line];
    }
    VEC_FOREACH(line, &annotation->site_lines)
        *line = moved[*line];
    VEC_DEINIT(&annotation->lines);
    annotation->lines = filling.lines;
    free(annotation->passages.items);
    annotation->passages.items = passages;
    annotation->passages.capacity = annotation->passages.count;
}
