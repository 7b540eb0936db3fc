#include "agentd/unwind/go_rule.h"

/* By name, since old versions set no flags, and new ones flag the signal handler as outermost. */
static const struct {
    const char *name;
    uint8_t kind, flags;
} special_functions[] = {
    {"runtime.goexit", RULE_ROOT, 0},
    {"runtime.mstart", RULE_ROOT, 0},
    {"runtime.rt0_go", RULE_ROOT, 0},
    {"runtime.asmcgocall", RULE_OTHER_STACK, 0},
    {"runtime.cgocallback", RULE_OTHER_STACK, 0},
    {"runtime.mcall", RULE_OTHER_STACK, 0},
    {"runtime.morestack", RULE_OTHER_STACK, 0},
    {"runtime.sigtramp", RULE_OTHER_STACK, 0},
    {"runtime.systemstack", RULE_OTHER_STACK, 0},
    {"runtime.asyncPreempt", RULE_OFFSETS, RULE_INTERRUPTS},
    {"runtime.sigpanic", RULE_OFFSETS, RULE_INTERRUPTS},
};

bool go_rule(const struct go_table *table, const struct arch *arch, uint64_t address,
             bool after_call, struct rule *rule)
{
    struct go_function function;
    if (!go_function_find(table, address, &function))
        return false;
    int32_t depth = go_sp_delta(table, &function, address);
    if (depth < 0 || depth > INT32_MAX / 2)
        return false;
    *rule =
        (struct rule){.kind = function.flags & GO_FLAG_SPWRITE ? RULE_OTHER_STACK : RULE_OFFSETS,
                      .base = (uint8_t)arch->sp,
                      .cfa_offset = depth + (int32_t)arch->call_pushes};
    for (size_t i = 0; i < COUNT_OF(special_functions); i++) {
        if (strcmp(function.name, special_functions[i].name) == 0) {
            rule->kind = special_functions[i].kind;
            rule->flags = special_functions[i].flags;
        }
    }
    /* It parks its caller and restarts the system stack, so the scheduler has no other caller. */
    if (after_call && strcmp(function.name, "runtime.mcall") == 0)
        rule->kind = RULE_ROOT;
    /* With a link register, a function that has a frame keeps it in the lowest word. */
    if (rule->cfa_offset == 0)
        rule->kept = REGISTER_BIT(arch->link);
    else if (!rule_save(rule, arch->link, arch->call_pushes ? -(int64_t)arch->call_pushes : -depth))
        rule->kind = RULE_BAD;
    return true;
}
