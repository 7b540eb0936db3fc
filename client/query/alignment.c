#include "client/query/alignment.h"

/* The best alignment is found for this many items at a time, so that the cost is linear. */
#define WINDOW 1024

/* Hashes of all that matters in an item, and of what a changed one still has. */
struct key {
    unsigned exact, loose;
};

struct keys {
    struct key *items;
    uint32_t count, done;
};

static unsigned score_of(struct key a, struct key b)
{
    return a.exact == b.exact ? 3 : a.loose == b.loose ? 2 : 0;
}

static void take(struct alignment *alignment, struct keys *base, struct keys *new,
                 enum likeness likeness)
{
    VEC_PUSH(&alignment->pairs, {likeness == LIKENESS_ADDED ? UNPAIRED : base->done++,
                                 likeness == LIKENESS_REMOVED ? UNPAIRED : new->done++, likeness});
}

/* Takes the first half of the best path through the next window, or all of the last one. */
static void align_window(struct alignment *alignment, struct keys *base, struct keys *new)
{
    const struct key *a = base->items + base->done, *b = new->items + new->done;
    size_t rows = MIN(base->count - base->done, WINDOW),
           columns = MIN(new->count - new->done, WINDOW);
    size_t stride = columns + 1;
    AUTO_FREE uint16_t *best = xcalloc((rows + 1) * stride, sizeof(*best));
    for (size_t i = rows; i--;) {
        for (size_t j = columns; j--;) {
            uint16_t *at = &best[i * stride + j];
            *at = (uint16_t)MAX(at[stride + 1] + score_of(a[i], b[j]), MAX(at[1], at[stride]));
        }
    }
    size_t most = rows < WINDOW && columns < WINDOW ? WINDOW : WINDOW / 2;
    for (size_t i = 0, j = 0; i < MIN(rows, most) && j < MIN(columns, most);) {
        const uint16_t *at = &best[i * stride + j];
        unsigned score = score_of(a[i], b[j]);
        enum likeness likeness = *at == at[stride] ? LIKENESS_REMOVED : LIKENESS_ADDED;
        if (score && *at == at[stride + 1] + score)
            likeness = a[i].exact == b[j].exact ? LIKENESS_SAME : LIKENESS_CHANGED;
        take(alignment, base, new, likeness);
        i += likeness != LIKENESS_ADDED;
        j += likeness != LIKENESS_REMOVED;
    }
}

/* Frees the keys. */
static struct alignment align(struct keys base, struct keys new)
{
    struct alignment alignment = {0};
    while (base.done < base.count || new.done < new.count) {
        if (base.done == base.count || new.done == new.count)
            take(&alignment, &base, &new,
                 base.done == base.count ? LIKENESS_ADDED : LIKENESS_REMOVED);
        else if (base.items[base.done].exact == new.items[new.done].exact)
            take(&alignment, &base, &new, LIKENESS_SAME);
        else
            align_window(&alignment, &base, &new);
    }
    free(base.items);
    free(new.items);
    return alignment;
}

/* A source that is in doubt says nothing about what was on a line, so its place stands for it. */
static struct keys keys_of_lines(const struct annotation *annotation)
{
    size_t count = annotation->lines.count;
    struct keys keys = {xcalloc(count, sizeof(struct key)), .count = (uint32_t)count};
    uint32_t first = 0;
    for (size_t i = 0; i < count; i++) {
        const struct annotated_line *line = &annotation->lines.items[i];
        const struct passage *passage = &annotation->passages.items[line->passage];
        if (!i || line->passage != line[-1].passage || !first)
            first = line->number;
        unsigned function = g_str_hash(passage->function);
        unsigned place = function + line->number - first;
        keys.items[i] = (struct key){
            line->text && !passage->doubt ? function ^ g_str_hash(line->text) : place, place};
    }
    return keys;
}

/* Addresses change with every build, so their names stand for them. */
static struct keys keys_of_instructions(const struct annotation *annotation)
{
    size_t count = annotation->instructions.count;
    struct keys keys = {xcalloc(count, sizeof(struct key)), .count = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        const struct annotated_instruction *instruction = &annotation->instructions.items[i];
        g_autofree char *text = g_strdup(instruction->text);
        char *number = g_strrstr(text, "0x"), *relative = strstr(text, "(%rip)");
        if (relative)
            number = g_strrstr_len(text, relative - text, "0x");
        if (number && (relative || instruction->branch)) {
            const char *rest = relative ?: "";
            memmove(number, rest, strlen(rest) + 1);
        }
        keys.items[i].exact =
            g_str_hash(text) ^ (*instruction->target == '+' ? 0 : g_str_hash(instruction->target));
        text[strcspn(text, " ")] = 0;
        keys.items[i].loose = g_str_hash(text);
    }
    return keys;
}

struct alignment align_lines(const struct annotation *base, const struct annotation *new)
{
    return align(keys_of_lines(base), keys_of_lines(new));
}

struct alignment align_instructions(const struct annotation *base, const struct annotation *new)
{
    return align(keys_of_instructions(base), keys_of_instructions(new));
}

void alignment_deinit(struct alignment *alignment)
{
    VEC_DEINIT(&alignment->pairs);
}
