#include "client/store/fetcher.h"

#include "common/clock.h"

#include <glib.h>
#include <sys/statvfs.h>
#include <zstd.h>

#define LARGEST_FILE (UINT64_C(32) << 30)
#define MOST_FILES 1000000
#define MOST_REQUESTS 128
/* An agent keeps no more files open, and each lull goes through them all. */
#define MOST_WAITING 1024
#define WINDOW_SMALLEST (16 * KIB)
#define WINDOW_FIRST (64 * KIB)
#define WINDOW_LARGEST (2 * MIB)
/* How much longer than the quickest answer a request may take, which a batch may then wait too. */
#define QUEUEING_NS (100 * NS_PER_MS)
#define STALL_NS (5 * NS_PER_S)

struct fetch_claims {
    GHashTable *owners; /* fetchers, by the identity of a file that is queued or under way */
};

struct transfer {
    uint32_t number;
    char *identity;
    struct digest digest;
    const struct transfer *serves;
    uint64_t size, asked, received;
    struct incoming *incoming;
    bool broken;
};

struct request {
    struct transfer *transfer;
    uint64_t offset;
    size_t size;
    uint64_t sent_ns;
};

struct fetcher {
    struct result *result;
    struct evbuffer *link;
    GHashTable *known;  /* every transfer, by its number */
    GHashTable *owners; /* as in struct fetch_claims */
    GQueue binaries, debug_files, waiting, requests;
    size_t window, in_flight;
    uint64_t quickest_ns;
    struct fetch_totals totals;
    ZSTD_DCtx *zstd;
};

static void transfer_destroy(void *pointer)
{
    struct transfer *transfer = pointer;
    if (transfer->incoming)
        incoming_destroy(transfer->incoming);
    g_free(transfer->identity);
    free(transfer);
}

static GHashTable *new_owners(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct fetch_claims *fetch_claims_create(void)
{
    struct fetch_claims *claims = NEW(struct fetch_claims);
    claims->owners = new_owners();
    return claims;
}

void fetch_claims_destroy(struct fetch_claims *claims)
{
    g_hash_table_unref(claims->owners);
    free(claims);
}

static gboolean is_owned_by(void *identity, void *owner, void *fetcher)
{
    return owner == fetcher;
}

struct fetcher *fetcher_create(struct result *result, struct evbuffer *link,
                               struct fetch_claims *claims)
{
    struct fetcher *fetcher = NEW(struct fetcher);
    *fetcher = (struct fetcher){
        .result = result,
        .link = link,
        .known = g_hash_table_new_full(NULL, NULL, NULL, transfer_destroy),
        .owners = claims ? g_hash_table_ref(claims->owners) : new_owners(),
        .window = WINDOW_FIRST,
        .quickest_ns = UINT64_MAX,
    };
    return fetcher;
}

void fetcher_destroy(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    g_queue_clear(&fetcher->binaries);
    g_queue_clear(&fetcher->debug_files);
    g_queue_clear_full(&fetcher->requests, free);
    g_hash_table_destroy(fetcher->known);
    g_queue_clear(&fetcher->waiting);
    g_hash_table_foreach_remove(fetcher->owners, is_owned_by, fetcher);
    g_hash_table_unref(fetcher->owners);
    ZSTD_freeDCtx(fetcher->zstd);
    free(fetcher);
}

static const struct digest *served(const struct transfer *transfer)
{
    return transfer->serves ? &transfer->serves->digest : NULL;
}

/* With the size, so that a host which lies about that holds up no other. */
static char *identity(const struct transfer *transfer)
{
    return g_strdup_printf("%s%s %" G_GUINT64_FORMAT, digest_hex(&transfer->digest).text,
                           transfer->serves ? digest_hex(served(transfer)).text : "",
                           transfer->size);
}

static void release(struct fetcher *fetcher, uint32_t number)
{
    fetcher->totals.release_bytes += wire_put(fetcher->link, MESSAGE(RELEASE, .release = number));
}

static void send_request(void *pointer, void *context)
{
    struct request *request = pointer;
    struct fetcher *fetcher = context;
    Pb__Fetch fetch = PB__FETCH__INIT;
    fetch.file = request->transfer->number;
    fetch.sha256 = (ProtobufCBinaryData){DIGEST_SIZE, request->transfer->digest.bytes};
    fetch.offset = request->offset;
    fetch.size = (uint32_t)request->size;
    fetcher->totals.sent_bytes += wire_put(fetcher->link, MESSAGE(FETCH, .fetch = &fetch));
    request->sent_ns = now_ns();
}

void fetcher_reconnect(struct fetcher *fetcher, struct evbuffer *link)
{
    fetcher->link = link;
    fetcher->quickest_ns = UINT64_MAX;
    g_queue_foreach(&fetcher->requests, send_request, fetcher);
}

/* Binaries go first: with them a recording that is cut short still has its function names. */
static void ask(struct fetcher *fetcher)
{
    while (fetcher->in_flight < fetcher->window && fetcher->requests.length < MOST_REQUESTS) {
        GQueue *queue = fetcher->binaries.length ? &fetcher->binaries : &fetcher->debug_files;
        struct transfer *transfer = g_queue_peek_head(queue);
        if (!transfer)
            return;
        size_t size = MIN(transfer->size - transfer->asked, MIN(fetcher->window / 4, FETCH_LIMIT));
        struct request *request = NEW(struct request);
        *request = (struct request){transfer, transfer->asked, size, 0};
        send_request(request, fetcher);
        g_queue_push_tail(&fetcher->requests, request);
        fetcher->in_flight += size;
        transfer->asked += size;
        if (transfer->asked == transfer->size)
            g_queue_pop_head(queue);
    }
}

static bool is_coming(const struct fetcher *fetcher, const struct transfer *transfer)
{
    struct fetcher *owner = g_hash_table_lookup(fetcher->owners, transfer->identity);
    const struct request *oldest = owner ? g_queue_peek_head(&owner->requests) : NULL;
    return owner == fetcher || (oldest && now_ns() - oldest->sent_ns < STALL_NS);
}

static bool has_room(const struct fetcher *fetcher, uint64_t size)
{
    struct statvfs disk;
    return fstatvfs(fetcher->result->directory, &disk) < 0 || !disk.f_blocks ||
           fetcher->totals.wanted - fetcher->totals.received + size <
               (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* Waits for it, finds that it is here, or asks for it. */
static struct error *place(struct fetcher *fetcher, struct transfer *transfer)
{
    if (is_coming(fetcher, transfer)) {
        if (fetcher->waiting.length < MOST_WAITING)
            g_queue_push_tail(&fetcher->waiting, transfer);
        else
            release(fetcher, transfer->number);
        return NULL;
    }
    bool cached;
    TRY(result_link_cached(fetcher->result, &transfer->digest, served(transfer), &cached));
    AUTO_CLOSE int archived =
        cached ? -1 : result_open_file(fetcher->result, &transfer->digest, served(transfer));
    bool needed = !cached && archived < 0 && transfer->size;
    if (!needed || !has_room(fetcher, transfer->size)) {
        fetcher->totals.too_large += needed;
        release(fetcher, transfer->number);
        return NULL;
    }
    g_hash_table_insert(fetcher->owners, g_strdup(transfer->identity), fetcher);
    fetcher->totals.wanted += transfer->size;
    g_queue_push_tail(transfer->serves ? &fetcher->debug_files : &fetcher->binaries, transfer);
    ask(fetcher);
    return NULL;
}

struct error *fetcher_review(struct fetcher *fetcher)
{
    for (unsigned left = fetcher->waiting.length; left; left--)
        TRY(place(fetcher, g_queue_pop_head(&fetcher->waiting)));
    return NULL;
}

struct error *fetcher_offer(struct fetcher *fetcher, const Pb__File *file)
{
    void *key = GUINT_TO_POINTER(file->number);
    if (file->sha256.len != DIGEST_SIZE || g_hash_table_contains(fetcher->known, key))
        return NULL;
    const struct transfer *serves =
        g_hash_table_lookup(fetcher->known, GUINT_TO_POINTER(file->serves));
    if (!file->number || (file->serves && !serves))
        return error_new("the agent announced a file that makes no sense");
    if (g_hash_table_size(fetcher->known) >= MOST_FILES || file->size > LARGEST_FILE)
        return error_new("the agent announced more than %d files, or one of more than 32 GiB",
                         MOST_FILES);
    struct transfer *transfer = NEW(struct transfer);
    *transfer = (struct transfer){.number = file->number, .serves = serves, .size = file->size};
    memcpy(transfer->digest.bytes, file->sha256.data, DIGEST_SIZE);
    transfer->identity = identity(transfer);
    g_hash_table_insert(fetcher->known, key, transfer);
    return place(fetcher, transfer);
}

static void adjust_window(struct fetcher *fetcher, const struct request *request)
{
    uint64_t took = now_ns() - request->sent_ns;
    fetcher->quickest_ns = MIN(fetcher->quickest_ns, took);
    if (took - fetcher->quickest_ns < QUEUEING_NS / 2)
        fetcher->window = MIN(fetcher->window + request->size, WINDOW_LARGEST);
    else if (took - fetcher->quickest_ns > QUEUEING_NS)
        fetcher->window =
            MAX(fetcher->window - MIN(fetcher->window, request->size / 2), WINDOW_SMALLEST);
}

/* Asks for no more of it; the answers that are already on their way still come. */
static void abandon(struct fetcher *fetcher, struct transfer *transfer)
{
    g_queue_remove(transfer->serves ? &fetcher->debug_files : &fetcher->binaries, transfer);
    fetcher->totals.wanted -= transfer->size - transfer->asked;
    transfer->size = transfer->asked;
    transfer->broken = true;
}

static struct error *store(struct fetcher *fetcher, const struct request *request,
                           ProtobufCBinaryData packed)
{
    struct transfer *transfer = request->transfer;
    if (!fetcher->zstd)
        fetcher->zstd = ZSTD_createDCtx();
    AUTO_FREE uint8_t *plain = xrealloc(NULL, 1, request->size);
    if (ZSTD_decompressDCtx(fetcher->zstd, plain, request->size, packed.data, packed.len) !=
        request->size) {
        abandon(fetcher, transfer);
        return NULL;
    }
    if (!transfer->incoming)
        TRY(incoming_create(fetcher->result, &transfer->incoming));
    return incoming_append(transfer->incoming, plain, request->size);
}

static struct error *complete(struct fetcher *fetcher, struct transfer *transfer)
{
    bool matched = false;
    if (!transfer->broken)
        TRY(incoming_commit(transfer->incoming, &transfer->digest, served(transfer), &matched));
    if (transfer->incoming)
        incoming_destroy(TAKE(transfer->incoming));
    if (g_hash_table_lookup(fetcher->owners, transfer->identity) == fetcher)
        g_hash_table_remove(fetcher->owners, transfer->identity);
    fetcher->totals.failed += !matched;
    release(fetcher, transfer->number);
    return NULL;
}

struct error *fetcher_take(struct fetcher *fetcher, const Pb__Chunk *chunk)
{
    AUTO_FREE struct request *request = g_queue_pop_head(&fetcher->requests);
    if (!request || request->transfer->number != chunk->file)
        return error_new("the agent sent part of a file that was not asked for");
    struct transfer *transfer = request->transfer;
    fetcher->in_flight -= request->size;
    adjust_window(fetcher, request);
    if (!transfer->broken)
        TRY(store(fetcher, request, chunk->zstd));
    transfer->received += request->size;
    fetcher->totals.received += request->size;
    if (transfer->received == transfer->size)
        TRY(complete(fetcher, transfer));
    ask(fetcher);
    return NULL;
}

bool fetcher_is_busy(const struct fetcher *fetcher)
{
    return fetcher->requests.length || fetcher->waiting.length;
}

const struct fetch_totals *fetcher_totals(const struct fetcher *fetcher)
{
    return &fetcher->totals;
}
