#include "agentd/waits/spin.h"

#include "agentd/host/system_call.h"

#define ENOUGH_SAMPLES 32
#define LEAST_EVIDENCE 6
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static uint64_t hash_of(const struct registers *registers)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < REGISTER_LIMIT; i++) {
        if (registers->known & REGISTER_BIT(i))
            hash = (hash ^ hash >> 32 ^ registers->value[i]) * HASH_FACTOR;
    }
    return hash | 1;
}

void spin_add(struct spin *spin, const struct record *sample)
{
    const struct arch *arch = arch_native();
    const struct registers *registers = sample_registers(sample);
    spin->samples++;
    if (!sample->sample.has_registers || sample->sample.in_kernel)
        return;
    /* A sample lands just after the instruction that took the time. */
    uint32_t tail = 0;
    memory_peek(sample->tid, registers->pc - sizeof(tail), &tail, sizeof(tail));
    tail &= arch->tail_mask;
    spin->hints += tail == arch->spin_hint;
    /* The same call, made again, may well do new work. */
    if (tail == arch->system_call)
        return;
    struct map_slot *last = map_put(&spin->registers, registers->pc);
    uint64_t hash = hash_of(registers);
    spin->repeats += last->number == hash;
    spin->changes += last->number && last->number != hash;
    last->number = hash;
}

bool spin_is_decided(const struct spin *spin)
{
    return spin->samples >= ENOUGH_SAMPLES;
}

static bool is_most(const struct spin *spin, uint32_t count)
{
    return count >= LEAST_EVIDENCE && count * 2 > spin->samples;
}

Pb__Spin spin_verdict(const struct spin *spin)
{
    if (is_most(spin, spin->hints))
        return PB__SPIN__SPIN_HINT;
    return !spin->changes && is_most(spin, spin->repeats) ? PB__SPIN__SPIN_SAME_REGISTERS
                                                          : PB__SPIN__SPIN_NONE;
}
