/* Loads a long BPF program called slow_filter, and has the kernel run it for half a second. */
#include "busy.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH 4000
#define NO_BPF 77

int main(void)
{
    static struct bpf_insn code[LENGTH] = {{.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1}};
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr load = {
        .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = LENGTH, .prog_name = "slow_filter"};
    load.insns = (unsigned long)code;
    load.license = (unsigned long)"Apache-2.0";
    long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));

    static char packet[64];
    while (thread_seconds() < 0.5) {
        union bpf_attr run = {.test = {.prog_fd = (unsigned)program,
                                       .data_size_in = sizeof(packet),
                                       .data_in = (unsigned long)packet,
                                       .repeat = 1000}};
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run.test)) < 0)
            return NO_BPF;
    }
    usleep(500000); /* it must still be loaded when its samples are named */
    return 0;
}
