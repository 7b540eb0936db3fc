/* The collector's file, as data in the agent. */
    .section .rodata.collector, "a"
    .globl collector_start, collector_end
collector_start:
    .incbin "collector.so"
collector_end:

    .section .note.GNU-stack, "", %progbits
