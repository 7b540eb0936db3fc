#include "agentd/runtime/jit/code_list.h"

/* A piece is in the bucket of its start, at the lowest level whose buckets are as large as it. */
#define LEVELS 5
#define LONGEST_CHAIN 2048

static unsigned shift_of(unsigned level)
{
    return 9 + 6 * level;
}

static uint64_t bucket_key(unsigned level, uint64_t address)
{
    return address >> shift_of(level) << 3 | level;
}

static void link_piece(struct code_list *list, uint32_t index)
{
    struct piece *piece = &list->pieces.items[index];
    unsigned level = 0;
    while (piece->size > UINT64_C(1) << shift_of(level))
        level++;
    struct map_slot *slot = map_put(&list->buckets, bucket_key(level, piece->start));
    piece->older = (uint32_t)slot->number;
    slot->number = index + 1;
    list->levels |= 1U << level;
}

/* Drops the pieces whose starts have been taken, and then the oldest, until a quarter is free. */
static void make_room(struct code_list *list)
{
    struct piece *pieces = list->pieces.items;
    size_t count = list->pieces.count, living = 0;
    AUTO_FREE bool *alive = xcalloc(count, sizeof(*alive));
    for (size_t i = 0; i < count; i++) {
        alive[i] = code_list_find(list, pieces[i].start, UINT64_MAX, true) == &pieces[i];
        living += alive[i];
    }
    size_t excess = living - MIN(living, CODE_LIST_LIMIT / 4 * 3);
    list->overflowed |= excess > 0;
    map_deinit(&list->buckets);
    list->pieces.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (alive[i] && excess) {
            excess--;
        } else if (alive[i]) {
            pieces[list->pieces.count] = pieces[i];
            link_piece(list, (uint32_t)list->pieces.count++);
        }
    }
}

void code_list_add(struct code_list *list, struct piece piece)
{
    if (!piece.size || piece.size > LARGEST_PIECE || piece.start > INT64_MAX)
        return;
    if (list->pieces.count == CODE_LIST_LIMIT)
        make_room(list);
    VEC_PUSH(&list->pieces, piece);
    link_piece(list, (uint32_t)list->pieces.count - 1);
}

void code_list_deinit(struct code_list *list)
{
    VEC_DEINIT(&list->pieces);
    map_deinit(&list->buckets);
    *list = (struct code_list){0};
}

/* The newest of some pieces, and whether any other has a different name. */
struct choice {
    struct piece *newest;
    bool mixed;
};

struct search {
    uint64_t address, time_ns;
    struct choice past, doubtful, future;
    bool cut_short;
};

static void consider(struct choice *choice, struct piece *piece)
{
    choice->mixed |= choice->newest && choice->newest->name_hash != piece->name_hash;
    if (!choice->newest || piece > choice->newest)
        choice->newest = piece;
}

static void search_bucket(const struct code_list *list, uint64_t key, struct search *search)
{
    const struct map_slot *slot = map_find(&list->buckets, key);
    uint32_t next = slot ? (uint32_t)slot->number : 0;
    for (unsigned steps = 0; next; steps++) {
        struct piece *piece = &list->pieces.items[next - 1];
        if (search->past.newest && piece < search->past.newest)
            return;
        if (steps == LONGEST_CHAIN) {
            search->cut_short = true;
            return;
        }
        next = piece->older;
        if (search->address - piece->start >= piece->size)
            continue;
        if (piece->latest_ns <= search->time_ns)
            consider(&search->past, piece);
        else if (piece->earliest_ns <= search->time_ns)
            consider(&search->doubtful, piece);
        else if (piece->earliest_ns != piece->latest_ns)
            consider(&search->future, piece);
    }
}

static struct piece *decide(const struct search *search, bool take_newer)
{
    struct piece *past = search->past.newest, *doubtful = search->doubtful.newest;
    if (doubtful && (!past || doubtful > past)) {
        bool agree = !search->doubtful.mixed && (!past || past->name_hash == doubtful->name_hash);
        return agree || take_newer ? doubtful : NULL;
    }
    /* A JIT that gives no times may have kept the line in a buffer while the code ran. */
    return past ?: search->future.mixed ? NULL : search->future.newest;
}

struct piece *code_list_find(const struct code_list *list, uint64_t address, uint64_t time_ns,
                             bool take_newer)
{
    struct search search = {.address = address, .time_ns = time_ns};
    for (unsigned level = 0; level < LEVELS; level++) {
        uint64_t width = UINT64_C(1) << shift_of(level);
        if (!(list->levels & 1U << level))
            continue;
        search_bucket(list, bucket_key(level, address), &search);
        search_bucket(list, bucket_key(level, address - width), &search);
    }
    struct piece *piece = search.cut_short ? NULL : decide(&search, take_newer);
    return piece && piece->name_hash ? piece : NULL;
}
