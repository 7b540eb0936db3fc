/*
 * Tasks, marks and pauses for the Sonde profiler. Include this file; there is nothing to link.
 *
 *     sonde_task_begin("request");    tasks nest, and end on the thread that began them
 *     sonde_task_end();
 *     sonde_mark("cache is warm");
 *     sonde_name_thread("acceptor");
 *     sonde_pause();  sonde_resume();
 *
 * Any thread or signal handler may call these. They take no lock, never wait and leave errno alone.
 * A name is copied, up to 119 bytes. While Sonde is not recording, each returns after testing a
 * flag. The first call leaves one descriptor open, through which `sonde record -p` finds the
 * program. With SONDE_DISABLE defined, or off 64-bit Linux, they compile to nothing.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef SONDE_H
#define SONDE_H

#if defined(SONDE_DISABLE) || !defined(__linux__) || !defined(__LP64__) ||                         \
    !(defined(__x86_64__) || defined(__aarch64__))

#define sonde_task_begin(name) ((void)(name))
#define sonde_task_end() ((void)0)
#define sonde_mark(text) ((void)(text))
#define sonde_name_thread(name) ((void)(name))
#define sonde_pause() ((void)0)
#define sonde_resume() ((void)0)

#else

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/*
 * All that follows, down to the calls at the end, is private. The program writes into an area of
 * shared memory, which forked children go on using, and the agent reads it. Programs keep the
 * layout that they were compiled with, so a change to it needs a new SONDE_MAGIC.
 */

#define SONDE_MAGIC UINT64_C(0x3165646e6f53)
#define SONDE_AREA_VARIABLE "SONDE_TASKS"
#define SONDE_AREA_NAME "sonde-tasks"
#define SONDE_AREA_SEALS 7      /* F_SEAL_SEAL, _SHRINK and _GROW */
#define SONDE_MARKER_UNIT 65536 /* a mapping at this many times N says: see descriptor N */

/*
 * A sample's interrupt takes longer than this, so a shorter task holds none and need only be
 * counted. That bounds what the agent has to read, however many tasks there are.
 */
#define SONDE_BRIEF_NS 512

enum {
    SONDE_NAMES = 4096,
    SONDE_NAME_SIZE = 120,
    SONDE_ORDERS = 4096,
    SONDE_THREADS = 2048,
    SONDE_DEPTH = 64,
    SONDE_TALLIES = 1024,
    SONDE_SPANS = 8192,
    SONDE_PROBES = 32
};

enum {
    SONDE_TASK,
    SONDE_FRAME,
    SONDE_EVENT
};

enum {
    SONDE_PAUSE,
    SONDE_RESUME,
    SONDE_MARK
};

/* Its id is its index plus 1. The id 0 stands for the names that there was no room for. */
struct sonde_name {
    uint32_t hash;
    uint16_t ready, kind;
    char text[SONDE_NAME_SIZE];
};

struct sonde_order {
    uint64_t serial; /* its place in the series plus 1, written last */
    uint64_t time_ns;
    uint32_t action, name;
};

struct sonde_span {
    uint64_t begin_ns;
    uint64_t length_and_name; /* the name is the low 16 bits */
};

/* The tasks of one name and about one length that are not in the ring. */
struct sonde_tally {
    uint64_t key, count, total_ns;
};

struct sonde_open {
    uint64_t key, begin_ns;
    uint32_t name;
};

/* One thread's. The agent writes only `tail`, and clears it all when the thread has gone. */
struct sonde_slot {
    uint32_t pid, name, busy, depth;
    uint64_t head, restart; /* the spans from the greater of `tail` and `restart` are unread */
    uint64_t tallied, unplaced;
    struct sonde_open open[SONDE_DEPTH];
    uint64_t tail;
    struct sonde_span spans[SONDE_SPANS];
    struct sonde_tally tallies[SONDE_TALLIES];
};

struct sonde_head {
    uint64_t magic;
    uint64_t paused_since_ns; /* 0 unless paused */
    uint64_t lease_ns;        /* an agent that has not renewed it by then is taken for dead */
    uint32_t listening, bell;
    uint64_t apart[4]; /* keeps the counters off the cache line that every call reads */
    uint64_t claims, orders, dropped;
};

struct sonde_area {
    struct sonde_head head;
    uint32_t owners[SONDE_THREADS]; /* each slot's thread id, or 0 */
    struct sonde_order orders[SONDE_ORDERS];
    struct sonde_name names[SONDE_NAMES];
    struct sonde_slot slots[SONDE_THREADS];
};

#define SONDE_INLINE static __inline__ __attribute__((unused))
#define SONDE_RARE static __attribute__((noinline, cold, unused))
#define SONDE_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define SONDE_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define SONDE_ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)

/* Sixteen buckets for each doubling, so the lengths in one are within 6% of each other. */
SONDE_INLINE uint32_t sonde_bucket(uint64_t ns)
{
    uint32_t shift = (uint32_t)(59 - __builtin_clzll(ns | 16));
    return shift * 16 + (uint32_t)(ns >> shift);
}

#ifndef SONDE_LAYOUT_ONLY

/* Weak, so that no library is needed: a system call stands in for each that is missing. */
#define SONDE_WEAK(name) __attribute__((weakref(name), unused))
static int sonde_libc_clock(int, long *) SONDE_WEAK("clock_gettime");
static unsigned long sonde_libc_self(void) SONDE_WEAK("pthread_self");
static int sonde_libc_thread_clock(unsigned long, int *) SONDE_WEAK("pthread_getcpuclockid");

/* Weak too, so that all the files that include this one share them. */
__attribute__((weak)) struct sonde_head *sonde_head_1;
__attribute__((weak)) struct sonde_area *sonde_area_1;

#ifdef __x86_64__
#define SONDE_CALL(x86_64, aarch64) x86_64
#else
#define SONDE_CALL(x86_64, aarch64) aarch64
#endif

enum {
    SONDE_SYS_CLOCK_GETTIME = SONDE_CALL(228, 113),
    SONDE_SYS_CLOSE = SONDE_CALL(3, 57),
    SONDE_SYS_FCNTL = SONDE_CALL(72, 25),
    SONDE_SYS_FTRUNCATE = SONDE_CALL(77, 46),
    SONDE_SYS_FUTEX = SONDE_CALL(202, 98),
    SONDE_SYS_GETEGID = SONDE_CALL(108, 177),
    SONDE_SYS_GETEUID = SONDE_CALL(107, 175),
    SONDE_SYS_GETGID = SONDE_CALL(104, 176),
    SONDE_SYS_GETPID = SONDE_CALL(39, 172),
    SONDE_SYS_GETTID = SONDE_CALL(186, 178),
    SONDE_SYS_GETUID = SONDE_CALL(102, 174),
    SONDE_SYS_LSEEK = SONDE_CALL(8, 62),
    SONDE_SYS_MADVISE = SONDE_CALL(28, 233),
    SONDE_SYS_MEMFD_CREATE = SONDE_CALL(319, 279),
    SONDE_SYS_MMAP = SONDE_CALL(9, 222),
    SONDE_SYS_MREMAP = SONDE_CALL(25, 216),
    SONDE_SYS_MUNLOCK = SONDE_CALL(150, 229),
    SONDE_SYS_MUNMAP = SONDE_CALL(11, 215),
    SONDE_SYS_OPENAT = SONDE_CALL(257, 56),
    SONDE_SYS_PRLIMIT = SONDE_CALL(302, 261),
    SONDE_SYS_READLINKAT = SONDE_CALL(267, 78)
};

/* Negative on failure. */
SONDE_INLINE long sonde_system(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __x86_64__
    __asm__ __volatile__("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
                         : "+a"(number)
                         : "D"(a), "S"(b), "d"(c), "r"(d), "r"(e), "r"(f)
                         : "rcx", "r8", "r9", "r10", "r11", "memory");
#else
    __asm__ __volatile__("mov x8, %0; mov x0, %1; mov x1, %2; mov x2, %3; mov x3, %4; mov x4, %5;"
                         "mov x5, %6; svc 0; mov %0, x0"
                         : "+r"(number)
                         : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f)
                         : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
#endif
    return number;
}

#define SONDE_SYSTEM(name, a, b, c, d)                                                             \
    sonde_system(SONDE_SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)
#define SONDE_ASK(name) SONDE_SYSTEM(name, 0, 0, 0, 0)

SONDE_INLINE uint64_t sonde_now(void)
{
    long time[2] = {0, 0};
    if (sonde_libc_clock)
        sonde_libc_clock(1 /* CLOCK_MONOTONIC */, time);
    else
        SONDE_SYSTEM(CLOCK_GETTIME, 1, time, 0, 0);
    return (uint64_t)time[0] * 1000000000 + (uint64_t)time[1];
}

/* A thread's clock id holds its thread id, which libc has at hand and keeps right over a fork. */
SONDE_INLINE uint32_t sonde_thread_id(void)
{
    int id;
    if (sonde_libc_self && sonde_libc_thread_clock &&
        sonde_libc_thread_clock(sonde_libc_self(), &id) == 0)
        return ~(uint32_t)id >> 3;
    return (uint32_t)SONDE_ASK(GETTID);
}

SONDE_RARE struct sonde_head *sonde_map_head(long fd)
{
    long at = sonde_system(SONDE_SYS_MMAP, 0, sizeof(struct sonde_head), 3 /* read, write */,
                           1 /* shared */, fd, 0);
    return at < 0 ? NULL : (struct sonde_head *)at;
}

/* False in a PID namespace below that of /proc, where its thread ids would be other threads'. */
SONDE_RARE int sonde_has_proc_ids(void)
{
    char text[16] = "";
    long size = SONDE_SYSTEM(READLINKAT, -100, "/proc/self", text, sizeof(text)), pid = 0;
    for (long i = 0; i < size; i++)
        pid = pid * 10 + (text[i] - '0');
    return pid == SONDE_ASK(GETPID);
}

/* The area of the agent that launched the program. A set-id program trusts no variable. */
SONDE_RARE struct sonde_head *sonde_join(void)
{
    const char *path = getenv(SONDE_AREA_VARIABLE);
    if (!path || !sonde_has_proc_ids() || SONDE_ASK(GETUID) != SONDE_ASK(GETEUID) ||
        SONDE_ASK(GETGID) != SONDE_ASK(GETEGID))
        return NULL;
    long fd = SONDE_SYSTEM(OPENAT, -100, path, 02004402 /* RDWR, NOCTTY, NONBLOCK, CLOEXEC */, 0);
    if (fd < 0)
        return NULL;
    long size = SONDE_SYSTEM(LSEEK, fd, 0, 2 /* SEEK_END */, 0);
    struct sonde_head *head = size == sizeof(struct sonde_area) ? sonde_map_head(fd) : NULL;
    SONDE_SYSTEM(CLOSE, fd, 0, 0, 0);
    return head && head->magic == SONDE_MAGIC ? head : NULL;
}

/* An area of its own, for an agent that attaches. The kernel reports only executable mappings. */
SONDE_RARE struct sonde_head *sonde_offer(void)
{
    uint64_t file_limit[2] = {0, 0}; /* growing a file past it would be a fatal signal */
    SONDE_SYSTEM(PRLIMIT, 0, 1 /* RLIMIT_FSIZE */, 0, file_limit);
    if (file_limit[0] < sizeof(struct sonde_area))
        return NULL;
    long low = SONDE_SYSTEM(MEMFD_CREATE, SONDE_AREA_NAME, 3 /* CLOEXEC, ALLOW_SEALING */, 0, 0);
    long fd = SONDE_SYSTEM(FCNTL, low, 1030 /* F_DUPFD_CLOEXEC */, 3, 0); /* not a closed stdout */
    SONDE_SYSTEM(CLOSE, low, 0, 0, 0);
    struct sonde_head *head = NULL;
    if (SONDE_SYSTEM(FTRUNCATE, fd, sizeof(struct sonde_area), 0, 0) == 0 &&
        SONDE_SYSTEM(FCNTL, fd, 1033 /* F_ADD_SEALS */, SONDE_AREA_SEALS, 0) == 0)
        head = sonde_map_head(fd);
    if (!head) {
        SONDE_SYSTEM(CLOSE, fd, 0, 0, 0);
        return NULL;
    }
    head->magic = SONDE_MAGIC;
    sonde_system(SONDE_SYS_MMAP, 0, 1, 4 /* execute */, 2 /* private */, fd,
                 fd * SONDE_MARKER_UNIT);
    return head;
}

/* Threads that come here together each look, rather than wait, and the first to finish wins. */
SONDE_RARE struct sonde_head *sonde_start(void)
{
    static struct sonde_head absent;
    struct sonde_head *head = sonde_join();
    if (!head)
        head = sonde_offer();
    (void)__sync_bool_compare_and_swap(&sonde_head_1, NULL, head ? head : &absent);
    return SONDE_LOAD(sonde_head_1);
}

/* The rest is mapped only when it is needed, as a longer view of the head, and is never locked. */
SONDE_RARE struct sonde_area *sonde_map_area(struct sonde_head *head)
{
    SONDE_SYSTEM(MUNLOCK, head, sizeof(*head), 0, 0);
    SONDE_SYSTEM(MADVISE, head, sizeof(*head), 16 /* MADV_DONTDUMP */, 0);
    long at = SONDE_SYSTEM(MREMAP, head, 0, sizeof(struct sonde_area), 1 /* MREMAP_MAYMOVE */);
    if (at < 0)
        SONDE_ADD(head->dropped, 1);
    else if (!__sync_bool_compare_and_swap(&sonde_area_1, NULL, (struct sonde_area *)at))
        SONDE_SYSTEM(MUNMAP, at, sizeof(struct sonde_area), 0, 0);
    return SONDE_LOAD(sonde_area_1);
}

/* NULL unless an agent is listening. */
SONDE_INLINE struct sonde_area *sonde_connect(void)
{
    struct sonde_head *head = SONDE_LOAD(sonde_head_1);
    if (!head)
        head = sonde_start();
    if (!SONDE_LOAD(head->listening))
        return NULL;
    struct sonde_area *area = SONDE_LOAD(sonde_area_1);
    return area ? area : sonde_map_area(head);
}

SONDE_RARE void sonde_ring(struct sonde_area *area)
{
    if (!__atomic_exchange_n(&area->head.bell, 1, __ATOMIC_SEQ_CST))
        SONDE_SYSTEM(FUTEX, &area->head.bell, 1 /* FUTEX_WAKE */, 1, 0);
}

/* Whoever finds an entry with the right hash that is not ready writes the same text into it. */
SONDE_INLINE uint32_t sonde_intern(struct sonde_area *area, const char *text, size_t most,
                                   uint16_t kind)
{
    uint32_t hash = kind;
    size_t size = 0;
    for (; text && size < most && size < SONDE_NAME_SIZE - 1 && text[size]; size++)
        hash = hash * 33 + (unsigned char)text[size];
    hash = hash * 0x9e3779b1U | 1;
    for (uint32_t probe = 0; probe < SONDE_PROBES; probe++) {
        uint32_t at = ((hash >> 20) + probe) % SONDE_NAMES;
        struct sonde_name *name = &area->names[at];
        if (!SONDE_LOAD(name->hash))
            (void)__sync_bool_compare_and_swap(&name->hash, 0, hash);
        if (SONDE_LOAD(name->hash) != hash)
            continue;
        if (!SONDE_LOAD(name->ready)) {
            for (size_t i = 0; i < size; i++)
                __atomic_store_n(&name->text[i], text[i], __ATOMIC_RELAXED);
            SONDE_STORE(name->kind, kind);
            SONDE_STORE(name->ready, 1);
        }
        size_t same = 0;
        while (same < size && name->text[same] == text[same])
            same++;
        if (same == size && !name->text[size] && name->kind == kind)
            return at + 1;
    }
    return 0;
}

SONDE_RARE void sonde_give(uint32_t action, const char *text)
{
    struct sonde_area *area = sonde_connect();
    if (!area)
        return;
    uint32_t name = text ? sonde_intern(area, text, SIZE_MAX, SONDE_TASK) : 0;
    uint64_t now = sonde_now(), serial = SONDE_ADD(area->head.orders, 1);
    if (action == SONDE_PAUSE)
        (void)__sync_bool_compare_and_swap(&area->head.paused_since_ns, 0, now);
    else if (action == SONDE_RESUME)
        SONDE_STORE(area->head.paused_since_ns, 0);
    struct sonde_order *order = &area->orders[serial % SONDE_ORDERS];
    SONDE_STORE(order->time_ns, now);
    SONDE_STORE(order->action, action);
    SONDE_STORE(order->name, name);
    SONDE_STORE(order->serial, serial + 1);
    sonde_ring(area);
}

SONDE_RARE struct sonde_slot *sonde_claim(struct sonde_area *area, uint32_t tid, uint32_t home)
{
    for (uint32_t probe = 0; probe < SONDE_PROBES; probe++) {
        uint32_t at = (home + probe) % SONDE_THREADS;
        if (SONDE_LOAD(area->owners[at]) ||
            !__sync_bool_compare_and_swap(&area->owners[at], 0, tid))
            continue;
        SONDE_STORE(area->slots[at].pid, (uint32_t)SONDE_ASK(GETPID));
        if (SONDE_ADD(area->head.claims, 1) % (SONDE_THREADS / 16) == 0)
            sonde_ring(area); /* to have the slots of ended threads cleared */
        return &area->slots[at];
    }
    return NULL;
}

/* The thread's slot; NULL if there is none, or if this is a handler that interrupted its use. */
SONDE_INLINE struct sonde_slot *sonde_enter(struct sonde_area *area)
{
    uint32_t tid = sonde_thread_id(), home = tid * 0x9e3779b1U >> 21, probe = 0;
    while (probe < SONDE_PROBES && SONDE_LOAD(area->owners[(home + probe) % SONDE_THREADS]) != tid)
        probe++;
    struct sonde_slot *slot = probe < SONDE_PROBES ? &area->slots[(home + probe) % SONDE_THREADS]
                                                   : sonde_claim(area, tid, home);
    if (!slot || slot->busy)
        return NULL;
    slot->busy = 1;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return slot;
}

SONDE_INLINE void sonde_leave(struct sonde_slot *slot)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    slot->busy = 0;
}

SONDE_INLINE int sonde_count(struct sonde_slot *slot, uint32_t name, uint64_t length_ns)
{
    uint32_t key = name << 16 | (sonde_bucket(length_ns) + 1);
    for (uint32_t probe = 0; probe < SONDE_PROBES; probe++) {
        struct sonde_tally *tally =
            &slot->tallies[((key * 0x9e3779b1U >> 22) + probe) % SONDE_TALLIES];
        if (tally->key && tally->key != key)
            continue;
        tally->key = key;
        tally->total_ns += length_ns;
        SONDE_STORE(tally->count, tally->count + 1);
        SONDE_STORE(slot->tallied, slot->tallied + 1);
        return 1;
    }
    return 0;
}

/* An empty ring starts again from its front, so that a quiet thread touches only a page of it. */
SONDE_INLINE int sonde_list(struct sonde_area *area, struct sonde_slot *slot, uint32_t name,
                            uint64_t begin_ns, uint64_t length_ns)
{
    uint64_t head = slot->head, tail = SONDE_LOAD(slot->tail);
    if (head == tail && head % SONDE_SPANS >= 128) {
        head += SONDE_SPANS - head % SONDE_SPANS;
        SONDE_STORE(slot->restart, head);
    }
    uint64_t unread = head - (tail > slot->restart ? tail : slot->restart);
    if (unread >= SONDE_SPANS)
        return 0;
    slot->spans[head % SONDE_SPANS].begin_ns = begin_ns;
    slot->spans[head % SONDE_SPANS].length_and_name = length_ns << 16 | name;
    SONDE_STORE(slot->head, head + 1);
    if (unread % (SONDE_SPANS / 4) == SONDE_SPANS / 4 - 1)
        sonde_ring(area);
    return 1;
}

SONDE_INLINE void sonde_record(struct sonde_area *area, struct sonde_slot *slot, uint32_t name,
                               uint64_t begin_ns, uint64_t end_ns)
{
    uint64_t paused_since = SONDE_LOAD(area->head.paused_since_ns), length = end_ns - begin_ns;
    if ((paused_since && begin_ns >= paused_since) || end_ns < begin_ns ||
        (length < SONDE_BRIEF_NS && sonde_count(slot, name, length)) ||
        sonde_list(area, slot, name, begin_ns, length))
        return;
    if (sonde_count(slot, name, length))
        slot->unplaced++;
    else
        SONDE_ADD(area->head.dropped, 1);
}

/* Takes the latest open task with that key off the list. False if there is none. */
SONDE_INLINE int sonde_take(struct sonde_slot *slot, uint64_t key, uint32_t *name,
                            uint64_t *begin_ns)
{
    uint32_t depth = slot->depth, at = depth;
    if (depth > SONDE_DEPTH) {
        slot->depth--;
        return 0;
    }
    while (at > 0 && slot->open[at - 1].key != key)
        at--;
    if (!at)
        return 0;
    *name = slot->open[at - 1].name;
    *begin_ns = slot->open[at - 1].begin_ns;
    for (; at < depth; at++) {
        SONDE_STORE(slot->open[at - 1].key, slot->open[at].key);
        SONDE_STORE(slot->open[at - 1].begin_ns, slot->open[at].begin_ns);
        SONDE_STORE(slot->open[at - 1].name, slot->open[at].name);
    }
    SONDE_STORE(slot->depth, depth - 1);
    return 1;
}

SONDE_INLINE void sonde_begin(struct sonde_area *area, uint64_t key, uint32_t name)
{
    struct sonde_slot *slot = sonde_enter(area);
    uint32_t depth = slot ? slot->depth : (uint32_t)SONDE_DEPTH;
    if (depth < SONDE_DEPTH) {
        slot->open[depth].key = key;
        slot->open[depth].name = name;
        slot->open[depth].begin_ns = sonde_now();
    } else {
        SONDE_ADD(area->head.dropped, 1);
    }
    if (slot) {
        SONDE_STORE(slot->depth, depth + 1);
        sonde_leave(slot);
    }
}

SONDE_INLINE void sonde_end(uint64_t key)
{
    struct sonde_area *area = sonde_connect();
    struct sonde_slot *slot = area ? sonde_enter(area) : NULL;
    uint32_t name;
    uint64_t begin_ns;
    if (!slot)
        return;
    uint64_t now = sonde_now();
    if (sonde_take(slot, key, &name, &begin_ns))
        sonde_record(area, slot, name, begin_ns, now);
    if (now > SONDE_LOAD(area->head.lease_ns))
        SONDE_STORE(area->head.listening, 0);
    sonde_leave(slot);
}

/* The calls. */

SONDE_INLINE void sonde_task_begin(const char *name)
{
    struct sonde_area *area = sonde_connect();
    if (area)
        sonde_begin(area, 0, sonde_intern(area, name, SIZE_MAX, SONDE_TASK));
}

SONDE_INLINE void sonde_task_end(void)
{
    sonde_end(0);
}

SONDE_INLINE void sonde_mark(const char *text)
{
    sonde_give(SONDE_MARK, text ? text : "");
}

SONDE_INLINE void sonde_name_thread(const char *name)
{
    struct sonde_area *area = sonde_connect();
    struct sonde_slot *slot = area ? sonde_enter(area) : NULL;
    if (!slot)
        return;
    SONDE_STORE(slot->name, sonde_intern(area, name, SIZE_MAX, SONDE_TASK));
    sonde_leave(slot);
}

SONDE_INLINE void sonde_pause(void)
{
    sonde_give(SONDE_PAUSE, NULL);
}

SONDE_INLINE void sonde_resume(void)
{
    sonde_give(SONDE_RESUME, NULL);
}

#endif
#endif
#endif
