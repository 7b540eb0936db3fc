/* The watch's turns: whom to look at, and how often. */
#include "agentd/engine/watch/state.h"

#define LONGEST_TURN_NS (2 * NS_PER_MS)
#define LAST_TURN_NS (200 * NS_PER_MS)
#define MOST_SHORT_LOOKS 16
#define MOST_POLLED 16
#define SHORTEST_GAP_NS (3 * NS_PER_MS)
/* A turn that is further off than this is left to the engine's own wake-ups. */
#define LONGEST_TIMER_NS (12 * NS_PER_MS)
/* Short waits that take this share of one thread's time bring more turns, for a while. */
#define LIVELY_ONE_IN 20
#define LIVELY_NS (300 * NS_PER_MS)
/* Looks are cheap for a thread whose state is a guess, so theirs is a token vote. */
#define TOKEN_VOTE_NS (10 * NS_PER_US)

/*
 * A look costs as much as several samples, so a busy program gets fewer at its short waits. Its
 * bustle is counted in switches, and the price doubles at this many a second.
 */
#define LOWEST_PRICE_NS (4 * NS_PER_MS)
#define HIGHEST_PRICE_NS (40 * NS_PER_MS)
#define DOUBLING_BUSTLE 40000.0
#define PRICING_EVERY_NS (100 * NS_PER_MS)

static const struct allowance for_short_waits = {LOWEST_PRICE_NS, 200 * NS_PER_MS, 0};
static const struct allowance for_long_waits = {5 * NS_PER_MS, 50 * NS_PER_S, 0};
/* A frugal watch pays this many times as much, and polls only with its looks at short waits. */
#define FRUGAL_FACTOR 50

struct watch *watch_create(struct queue *queue, const struct scope *scope)
{
    struct watch *watch = NEW(struct watch);
    watch->queue = queue;
    watch->scope = scope;
    watch->short_waits = for_short_waits;
    watch->long_waits = for_long_waits;
    watch->complete_ns = watch->priced_ns = watch->last_turn_ns = now_ns();
    pthread_mutex_init(&watch->turn, NULL);
    queue_observe(queue, watch_observe, watch);
    return watch;
}

void watch_be_frugal(struct watch *watch)
{
    watch->frugal = true;
    watch->short_waits.price_ns = LOWEST_PRICE_NS * FRUGAL_FACTOR;
    watch->long_waits.price_ns *= FRUGAL_FACTOR;
    watch->long_waits.burst_ns *= 4;
}

static void pay(struct allowance *allowance, uint64_t now)
{
    allowance->paid_ns =
        MAX(allowance->paid_ns, now - MIN(now, allowance->burst_ns)) + allowance->price_ns;
}

static void set_price(struct watch *watch, uint64_t now)
{
    if (watch->frugal || now - watch->priced_ns < PRICING_EVERY_NS)
        return;
    double pace = (double)watch->bustle * 1e9 / (double)(now - watch->priced_ns) / DOUBLING_BUSTLE;
    watch->short_waits.price_ns =
        (uint64_t)MIN(LOWEST_PRICE_NS * (1 + pace * pace), HIGHEST_PRICE_NS);
    watch->bustle = 0;
    watch->priced_ns = now;
}

static bool is_long(const struct watched *thread, uint64_t now)
{
    return thread->since_ns + LONG_WAIT_NS < now;
}

/* Moves those that get a look to the end of the list. False if any had to be passed over. */
static bool choose(struct watch *watch, uint64_t now, bool last)
{
    size_t kept = 0, short_looks = now >= watch->due_ns || last ? MOST_SHORT_LOOKS : 0;
    bool complete = short_looks;
    bool affords_long = watch->long_waits.paid_ns < now;
    watch->chosen.count = 0;
    VEC_FOREACH(each, &watch->listed) {
        struct watched *thread = *each;
        if (thread->gone) {
            free(thread);
        } else if (thread->state != THREAD_BLOCKED || watched_is_seen(thread)) {
            thread->listed = false;
        } else if (is_long(thread, now) && affords_long) {
            VEC_PUSH(&watch->chosen, thread);
        } else if (short_looks) {
            short_looks--;
            VEC_PUSH(&watch->chosen, thread);
        } else {
            watch->listed.items[kept++] = thread;
            complete = false;
        }
    }
    VEC_FOREACH(thread, &watch->chosen)
        watch->listed.items[kept++] = *thread;
    watch->listed.count = kept;
    return complete;
}

static void take_look(struct watch *watch, struct watched *thread, const struct look *look)
{
    uint64_t gap_ns = look->time_ns - MAX(thread->turn_ns, watch->complete_ns);
    thread->turn_ns = look->time_ns;
    if (look->verdict == LOOK_GONE && thread->unsure && watch->lost_records)
        watch_remove(watch, thread, look->time_ns);
    else if (look->verdict == LOOK_RUNNING && !watched_is_seen(thread))
        watched_catch_up(thread, look->time_ns);
    if (look->verdict != LOOK_BLOCKED && look->verdict != LOOK_HIDDEN)
        return;
    struct record record = {
        .type = RECORD_LOOK, .pid = thread->pid, .tid = thread->tid, .time_ns = look->time_ns};
    /* Which of its waits a moving thread was seen in is not known, so that only gets a vote. */
    record.look.vote_ns = look->moved ? gap_ns : thread->unsure ? TOKEN_VOTE_NS : 0;
    record.look.window_full = look->stack_size == STACK_ROOM;
    struct record *added = queue_add(watch->queue, &record, sizeof(*look) + look->stack_size);
    if (!added)
        return;
    memcpy(mempcpy(record_tail(added), look, sizeof(*look)), watch->stack, look->stack_size);
    thread->look_ns = look->moved ? 0 : look->time_ns;
    thread->look_gap_ns = gap_ns;
    thread->long_ones_seen = watch->long_waits.paid_ns + NS_PER_S < look->time_ns;
    thread->turns = look->turns;
    thread->changed = true;
    /* A socket's peer has to be found before it is closed. */
    if (look->object.socket && look->object.socket != thread->socket) {
        thread->socket = look->object.socket;
        queue_hurry(watch->queue);
    }
}

/* False if it ran out of time or room. */
static bool look_at_chosen(struct watch *watch, uint64_t now, uint64_t deadline_ns)
{
    VEC_FOREACH(each, &watch->chosen) {
        struct watched *thread = *each;
        struct look look;
        look_at(thread->pid, thread->tid, &look, watch->stack, STACK_ROOM);
        captor_take_look(queue_captor(watch->queue), thread->pid, thread->tid, &look);
        queue_open(watch->queue);
        pay(is_long(thread, now) && watch->long_waits.paid_ns < now ? &watch->long_waits
                                                                    : &watch->short_waits,
            now);
        if (!thread->gone)
            take_look(watch, thread, &look);
        bool crowded = queue_is_crowded(watch->queue);
        queue_close(watch->queue);
        if (crowded || look.time_ns > deadline_ns)
            return false;
    }
    return true;
}

void watch_poll(struct watch *watch)
{
    pthread_mutex_lock(&watch->turn);
    queue_open(watch->queue);
    uint64_t now = now_ns();
    MAP_FOREACH(slot, &watch->threads) {
        if (!watched_is_seen(slot->pointer))
            watch_doubt(watch, slot->pointer, now);
    }
    watch->polls = true;
    queue_close(watch->queue);
    pthread_mutex_unlock(&watch->turn);
}

bool watch_polls(const struct watch *watch)
{
    return watch->polls;
}

/* Ends the waits of those among the next few seen threads that have run since their looks. */
static void poll_threads(struct watch *watch)
{
    struct watched polled[MOST_POLLED];
    size_t count = 0;
    queue_open(watch->queue);
    for (size_t i = 0; i < watch->threads.count && count < MOST_POLLED; i++) {
        struct map_slot *slot =
            map_next(&watch->threads, watch->next_slot) ?: map_next(&watch->threads, 0);
        watch->next_slot = (size_t)(slot - watch->threads.slots) + 1;
        if (watched_is_seen(slot->pointer))
            polled[count++] = *(struct watched *)slot->pointer;
    }
    queue_close(watch->queue);
    for (const struct watched *was = polled; was < polled + count; was++) {
        if (look_turns(was->pid, was->tid) == was->turns)
            continue;
        queue_open(watch->queue);
        struct watched *thread = map_pointer(&watch->threads, was->tid);
        if (thread && watched_is_seen(thread)) {
            uint64_t now = now_ns();
            watch->short_ns += now - thread->look_ns < SHORT_WAIT_NS ? now - thread->look_ns : 0;
            watch_doubt(watch, thread, now);
        }
        queue_close(watch->queue);
    }
}

static uint64_t take_turn(struct watch *watch, bool last)
{
    if (watch->polls && !watch->resting && (!watch->frugal || last || now_ns() >= watch->due_ns))
        poll_threads(watch);
    uint64_t now = now_ns();
    queue_open(watch->queue);
    watch->chosen.count = 0;
    bool able = watch->begun && !watch->ended && !watch->resting && !queue_is_crowded(watch->queue);
    bool complete = able && choose(watch, now, last);
    if (watch->short_ns * LIVELY_ONE_IN > now - watch->last_turn_ns)
        watch->lively_until_ns = now + LIVELY_NS;
    watch->short_ns = 0;
    set_price(watch, now);
    queue_close(watch->queue);
    watch->last_turn_ns = now;

    bool finished = look_at_chosen(watch, now, now + (last ? LAST_TURN_NS : LONGEST_TURN_NS));
    if (complete && finished)
        watch->complete_ns = now;
    bool lively = now < watch->lively_until_ns && !watch->frugal;
    if (now >= watch->due_ns) {
        if (lively && !watch->chosen.count)
            pay(&watch->short_waits, now);
        /* Uneven gaps cannot fall into step with the program. */
        uint64_t gap = MAX(watch->short_waits.paid_ns, now + SHORTEST_GAP_NS) - now;
        watch->due_ns = now + gap * (512 + (unsigned)rand_r(&watch->seed) % 1024) / 1024;
    }
    if (!finished)
        return now_ns() + SHORTEST_GAP_NS;
    return lively && watch->due_ns < now + LONGEST_TIMER_NS ? watch->due_ns : WATCH_NO_HURRY;
}

uint64_t watch_turn(struct watch *watch)
{
    if (!watch || pthread_mutex_trylock(&watch->turn) != 0)
        return WATCH_NO_HURRY;
    uint64_t next_ns = take_turn(watch, false);
    pthread_mutex_unlock(&watch->turn);
    return next_ns;
}

void watch_rest(struct watch *watch, bool resting)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->turn);
    queue_open(watch->queue);
    uint64_t now = now_ns();
    MAP_FOREACH(slot, &watch->threads) {
        struct watched *thread = slot->pointer;
        thread->since_ns = resting ? thread->since_ns : now;
        watch_doubt(watch, thread, now);
    }
    watch->resting = resting;
    watch->lost_records = true;
    watch->complete_ns = now;
    queue_close(watch->queue);
    pthread_mutex_unlock(&watch->turn);
}

uint64_t watch_harvest(struct watch *watch, bool last)
{
    /* A look is not between the records and what is reported, or it would be taken for a wait's. */
    pthread_mutex_lock(&watch->turn);
    if (last)
        take_turn(watch, true);
    queue_open(watch->queue);
    uint64_t now = now_ns();
    MAP_FOREACH(slot, &watch->threads)
        watched_report(slot->pointer, watch->queue, watch->resting ? 0 : now, last);
    watch->begun = true;
    watch->ended = last;
    queue_close(watch->queue);
    pthread_mutex_unlock(&watch->turn);
    return now;
}
