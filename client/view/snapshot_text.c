#include "client/query/wait_caller.h"
#include "client/view/page.h"
#include "client/view/snapshot.h"

/* A group's threads beyond this many objects are listed without theirs. */
#define MOST_OBJECTS 8
#define LEAST_FUNCTION_WIDTH 40
#define THREAD_INDENT 2
#define FRAME_INDENT 4

static void end_paragraph(struct page *page, size_t indent, const char *style)
{
    g_autofree char *safe = text_safe(page->line->str);
    fprintf(page->out, "%*s%s", (int)indent, "", terminal_style(&page->terminal, style));
    text_wrap(page->out, safe, indent, page->terminal.width);
    fputs(terminal_style(&page->terminal, STYLE_PLAIN), page->out);
    g_string_truncate(page->line, 0);
}

static void say_thread(struct page *page, const struct seen_thread *seen)
{
    SAY(page, "%s (%u)", seen->thread->name, seen->thread->tid);
}

/* As "main (7), worker (8-11, 14)". */
static void say_threads(struct page *page, struct seen_thread *const *threads, size_t count)
{
    for (size_t i = 0, next; i < count; i = next) {
        const struct thread *first = threads[i]->thread;
        for (next = i + 1; next < count && threads[next]->thread->name == first->name &&
                           threads[next]->thread->tid == first->tid + (next - i);)
            next++;
        SAY(page, "%s", i ? ", " : "");
        if (!i || threads[i - 1]->thread->name != first->name)
            SAY(page, "%s (", first->name);
        SAY(page, "%u", first->tid);
        if (next > i + 1)
            SAY(page, "-%u", threads[next - 1]->thread->tid);
        if (next == count || threads[next]->thread->name != first->name)
            SAY(page, ")");
    }
}

static void say_wait(struct page *page, const struct seen_thread *seen)
{
    if (seen->awaits && seen->sighting->joins) {
        SAY(page, "the end of ");
        say_thread(page, seen->awaits);
        return;
    }
    SAY(page, "%s", seen->object);
    if (seen->awaits == seen) {
        SAY(page, ", which it holds itself");
    } else if (seen->awaits) {
        SAY(page, ", held by ");
        say_thread(page, seen->awaits);
    } else if (seen->sighting->stranger) {
        SAY(page, ", held by thread %u, which has ended or is in another process",
            seen->sighting->stranger);
    }
}

static bool waits_alike(const struct seen_thread *a, const struct seen_thread *b)
{
    return g_str_equal(a->object, b->object) && a->awaits == b->awaits &&
           a->sighting->timed == b->sighting->timed;
}

static void print_members(struct page *page, const struct thread_group *group)
{
    for (size_t i = 0, next, lines = 0; i < group->count; i = next, lines++) {
        const struct seen_thread *first = group->threads[i];
        for (next = i + 1; next < group->count && waits_alike(first, group->threads[next]);)
            next++;
        bool rest = lines == MOST_OBJECTS && next < group->count;
        next = rest ? group->count : next;
        say_threads(page, group->threads + i, next - i);
        if (rest) {
            SAY(page, ": on other objects, which --format json lists");
        } else if (*first->object) {
            SAY(page, ": on ");
            say_wait(page, first);
            SAY(page, "%s", first->sighting->timed ? "; with a time-out" : "");
            SAY(page, "%s", first->behind_deadlock ? "; behind a deadlock" : "");
        }
        end_paragraph(page, THREAD_INDENT, "");
    }
}

static void print_frame(struct page *page, const struct shown_frame *frame)
{
    g_autofree char *file = g_path_get_basename(frame->file);
    if (*frame->module)
        SAY(page, "  %s", frame->module);
    if (*frame->file && frame->line)
        SAY(page, "  %s:%u", file, frame->line);
    SAY(page, "%s", frame->inlined ? "  (inlined)" : "");
    g_autofree char *place = text_safe(page->line->str), *whole = text_safe(frame->function);
    size_t width = page->terminal.width, taken = FRAME_INDENT + text_width(place);
    g_autofree char *function =
        text_cut_function(whole, MAX(width - MIN(width, taken), LEAST_FUNCTION_WIDTH));
    fprintf(page->out, "%*s%s%s%s%s\n", FRAME_INDENT, "", function,
            terminal_style(&page->terminal, STYLE_FAINT), place,
            terminal_style(&page->terminal, STYLE_PLAIN));
    g_string_truncate(page->line, 0);
}

static void print_group(struct page *page, const struct query *query,
                        const struct thread_group *group)
{
    const struct seen_thread *first = group->threads[0];
    unsigned samples = 0, agreed = 0;
    for (size_t i = 0; i < group->count; i++) {
        samples += group->threads[i]->samples;
        agreed += group->threads[i]->agreed;
    }
    fputc('\n', page->out);
    SAY(page, "%zu thread%s %s", group->count, group->count == 1 ? "" : "s",
        activity_names[first->activity]);
    if (first->cause && *first->cause->call && !g_str_equal(first->cause->call, "[stopped]"))
        SAY(page, " in %s", first->cause->call);
    if (first->evidence)
        SAY(page, ": %s", first->evidence);
    if (samples)
        SAY(page, " (here in %u of %u samples)", agreed, samples);
    else if (first->sighting->spin == PB__SPIN__SPIN_SLEPT)
        SAY(page, ", and then blocked here");
    else if (!first->cause)
        SAY(page, ", with no sample: waiting for a CPU, or out of the engine's sight");
    end_paragraph(page, 0, STYLE_STRONG);
    print_members(page, group);

    frame_list frames = {0};
    snapshot_frames(query, first->node, &frames);
    VEC_FOREACH(frame, &frames)
        print_frame(page, frame);
    VEC_DEINIT(&frames);
}

static void print_deadlock(struct page *page, const struct query *query,
                           const struct seen_thread *first)
{
    size_t count = 1;
    for (const struct seen_thread *seen = first->awaits; seen != first; seen = seen->awaits)
        count++;
    fputc('\n', page->out);
    SAY(page, "Deadlock of %zu thread%s", count, count == 1 ? "" : "s");
    end_paragraph(page, 0, STYLE_ERROR);
    for (const struct seen_thread *seen = first; count--; seen = seen->awaits) {
        say_thread(page, seen);
        SAY(page, " waits in %s for ", wait_caller_of(query, seen->node).function);
        say_wait(page, seen);
        end_paragraph(page, THREAD_INDENT, "");
    }
}

void view_snapshot_text(const struct query *query, const struct snapshot *snapshot, FILE *out)
{
    g_autoptr(GString) line = g_string_new(NULL);
    struct page page = {out, terminal_of(out), .line = line};
    const struct thread *any = snapshot->threads.items[0].thread;
    SAY(&page, "%s (%u) has %zu thread%s", any->process, any->pid, snapshot->threads.count,
        snapshot->threads.count == 1 ? "" : "s");
    const char *separator = ":";
    for (size_t activity = 0; activity < ACTIVITIES; activity++) {
        if (snapshot->counts[activity]) {
            SAY(&page, "%s %zu %s", separator, snapshot->counts[activity],
                activity_names[activity]);
            separator = ",";
        }
    }
    end_paragraph(&page, 0, STYLE_STRONG);
    VEC_FOREACH(first, &snapshot->deadlocks)
        print_deadlock(&page, query, *first);
    VEC_FOREACH(group, &snapshot->groups)
        print_group(&page, query, group);
}
