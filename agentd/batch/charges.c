#include "agentd/batch/charges.h"

#include "common/clock.h"

void charges_note_thread(struct charges *charges, uint32_t tid)
{
    struct thread *first = &charges->first_thread;
    struct thread *thread = map_pointer(&charges->ledger->tasks->threads, tid);
    if (!thread || (first->serial && first->serial != thread->serial))
        return;
    tasks_name(thread);
    charges->first_process = *thread->process;
    *first = *thread;
    first->process = &charges->first_process;
}

void charges_add(struct charges *charges, struct thread *thread, uint64_t total_ns,
                 uint64_t system_ns, bool room)
{
    charges->charged_ns += total_ns;
    if (!room) {
        charges->rest_ns += total_ns;
        return;
    }
    tasks_name(thread);
    encoder_add_cpu_time(charges->encoder, thread, (total_ns + NS_PER_US / 2) / NS_PER_US,
                         system_ns / NS_PER_US);
}

void charges_make_up(struct charges *charges, uint64_t total_ns)
{
    charges->rest_ns += total_ns - MIN(total_ns, charges->charged_ns);
}

uint64_t charges_send_rest(struct charges *charges, bool unseen)
{
    uint64_t rest_us = charges->rest_ns / NS_PER_US;
    charges->rest_ns = 0;
    if (!rest_us || !charges->first_thread.serial)
        return rest_us;
    /* Among several threads it is nobody's in particular, and would spoil the first one's sum. */
    struct ledger *ledger = charges->ledger;
    struct thread owner = charges->first_thread;
    if (ledger->tasks->last_serial > 1 && !unseen)
        owner = (struct thread){.process = owner.process, .serial = UINT32_MAX, .name = "[exited]"};
    encoder_add_cpu_time(charges->encoder, &owner, rest_us,
                         ledger->splits && !unseen ? rest_us : 0);
    encoder_add_untimed(charges->encoder, ledger->untimed);
    ledger->untimed = 0;
    return rest_us;
}
