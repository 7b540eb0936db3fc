#include "agentd/runtime/jit/naming.h"

#include "common/clock.h"

/* The first is small enough to keep samples from piling up meanwhile. */
#define POLL_BUDGET (4 * MIB)
#define LAST_POLL_BUDGET LARGEST_CODE_FILE
#define MOST_NAMELESS 32768
#define SPARES_AT_ONCE 4096
#define NAMELESS "[JIT code]"
/* V8 moves its line tables by the size of the header that `perf inject` puts before the code. */
#define V8_LINE_BIAS 0x40

struct nameless {
    uint64_t address, offset;
    uint64_t first_ns, last_ns;
};

static void poll_files(struct naming *naming, size_t budget)
{
    const char *ignored;
    naming->polled_ns = now_ns();
    if (naming->map.fd < 0 && !naming->map.restarts)
        naming->map.fd = outputs_open(&naming->outputs, "perf", "map", &naming->refusal);
    if (naming->dump.fd < 0 && !naming->dump.restarts)
        naming->dump.fd = outputs_open(&naming->outputs, "jit", "dump", &ignored);
    code_file_poll(&naming->dump, naming->polled_ns, budget);
    code_file_poll(&naming->map, naming->polled_ns, budget);
}

void naming_init(struct naming *naming, struct guest *guest)
{
    *naming = (struct naming){.guest = guest,
                              .dump = {.format = &jitdump_format, .fd = -1},
                              .map = {.format = &perf_map_format, .fd = -1}};
    outputs_init(&naming->outputs, guest->space->pid, guest->tid);
}

void naming_deinit(struct naming *naming)
{
    naming_forget_frames(naming);
    code_file_replace(&naming->dump, -1);
    code_file_replace(&naming->map, -1);
    outputs_deinit(&naming->outputs);
}

void naming_forget_frames(struct naming *naming)
{
    VEC_FOREACH(piece, &naming->dump.list.pieces)
        piece->framed = false;
    VEC_FOREACH(piece, &naming->map.list.pieces)
        piece->framed = false;
    VEC_DEINIT(&naming->nameless);
    map_deinit(&naming->nameless_at);
    naming->spares = 0;
}

static struct listed_piece look_up(struct naming *naming, uint64_t address, uint64_t time_ns)
{
    struct code_file *files[] = {&naming->dump, &naming->map};
    /* V8 reuses an address only after a collection has found its code unused. */
    bool take_newer = naming->dialect == DIALECT_NODE;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct piece *piece =
            files[i]->behind ? NULL : code_list_find(&files[i]->list, address, time_ns, take_newer);
        if (piece)
            return (struct listed_piece){files[i], piece};
    }
    return (struct listed_piece){0};
}

struct listed_piece naming_find(struct naming *naming, uint64_t address, uint64_t time_ns)
{
    if (time_ns >= naming->polled_ns)
        poll_files(naming, POLL_BUDGET);
    return look_up(naming, address, time_ns);
}

static bool name_piece(struct naming *naming, struct code_file *file, struct piece *piece)
{
    char text[SYMBOL_TEXT_LIMIT + 1];
    if (!code_file_name(file, piece, text))
        return false;
    struct made_name made;
    struct symbol symbol = {.size = piece->size};
    dialect_parse(naming->dialect, text, &made, &symbol);
    if (file == &naming->dump)
        symbol.code =
            jitdump_describe(file, piece, naming->dialect == DIALECT_NODE ? V8_LINE_BIAS : 0);
    struct frame frame =
        symbol.code ? runtime_range(naming->guest, symbol)
                    : runtime_frame(naming->guest, symbol.name, symbol.file, symbol.line, false);
    naming->binary = frame.binary;
    piece->offset = frame.offset;
    piece->has_code = symbol.code;
    return piece->framed = true;
}

static struct frame nameless_frame(struct naming *naming, uint64_t address, uint64_t time_ns)
{
    struct map_slot *slot = map_find(&naming->nameless_at, address);
    if (!slot && naming->nameless.count == MOST_NAMELESS)
        return runtime_frame(naming->guest, NAMELESS, "", 0, false);
    if (!slot && !naming->spares) {
        struct frame first = runtime_range(
            naming->guest, (struct symbol){.size = SPARES_AT_ONCE, .name = NAMELESS, .file = ""});
        naming->binary = first.binary;
        naming->spare = first.offset;
        naming->spares = SPARES_AT_ONCE;
    }
    if (!slot) {
        naming->spares--;
        VEC_PUSH(&naming->nameless, {address, naming->spare++, time_ns, time_ns});
        slot = map_put(&naming->nameless_at, address);
        slot->number = naming->nameless.count;
    }
    struct nameless *nameless = &naming->nameless.items[slot->number - 1];
    nameless->last_ns = time_ns;
    return (struct frame){naming->binary, nameless->offset};
}

static bool frame_of(struct naming *naming, struct listed_piece *listed, uint64_t address,
                     struct frame *frame)
{
    struct piece *piece = listed->piece;
    if (!piece || (!piece->framed && !name_piece(naming, listed->file, piece))) {
        listed->piece = NULL;
        return false;
    }
    *frame = (struct frame){naming->binary,
                            piece->offset + (piece->has_code ? address - piece->start : 0)};
    return true;
}

struct frame naming_frame(struct naming *naming, struct listed_piece *listed, uint64_t address,
                          uint64_t time_ns)
{
    struct frame frame;
    if (!frame_of(naming, listed, address, &frame))
        return nameless_frame(naming, address, time_ns);
    listed->piece->seen_ns = time_ns;
    return frame;
}

static bool rename_nameless(struct naming *naming, const struct nameless *nameless)
{
    struct listed_piece listed = look_up(naming, nameless->address, nameless->first_ns);
    struct frame frame;
    if (listed.piece != look_up(naming, nameless->address, nameless->last_ns).piece ||
        !frame_of(naming, &listed, nameless->address, &frame))
        return false;
    runtime_rename(naming->guest, nameless->offset, frame);
    return true;
}

/* Some JITs write a whole new map in place of the old. */
static void follow_replacement(struct naming *naming)
{
    struct stat status;
    const char *ignored;
    if (naming->map.fd < 0 || fstat(naming->map.fd, &status) < 0 || status.st_nlink)
        return;
    int fd = outputs_open(&naming->outputs, "perf", "map", &ignored);
    if (fd >= 0)
        code_file_replace(&naming->map, fd);
}

void naming_settle(struct naming *naming, bool last)
{
    follow_replacement(naming);
    /* A map with no times is followed even while nothing is asked of it, to date its lines. */
    if (naming->polled_ns)
        poll_files(naming, last && naming->nameless.count ? LAST_POLL_BUDGET : POLL_BUDGET);
    uint64_t position = naming->dump.position + naming->map.position;
    if (position == naming->tried_at || !naming->nameless.count)
        return;
    naming->tried_at = position;
    size_t kept = 0;
    map_deinit(&naming->nameless_at);
    VEC_FOREACH(nameless, &naming->nameless) {
        if (rename_nameless(naming, nameless))
            continue;
        naming->nameless.items[kept++] = *nameless;
        map_put(&naming->nameless_at, nameless->address)->number = kept;
    }
    naming->nameless.count = kept;
}
