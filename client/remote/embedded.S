/* The data of embedded.h. embedded.mk defines MACHINES and makes the files. */

    .section .data.rel.ro, "aw"
    .balign 8
    .globl embedded_agents
embedded_agents:
    .irp machine, MACHINES
    .dc.a 1f, 2f, 3f, 4f - 3f
    .pushsection .rodata
1:  .asciz "\machine"
2:  .incbin "\machine\().sha256", 0, 64
    .byte 0
3:  .incbin "\machine\().agent"
4:
    .popsection
    .endr
    .dc.a 0, 0, 0, 0

    .section .rodata
    .globl embedded_bootstrap
embedded_bootstrap:
    .incbin "bootstrap.txt"
    .byte 0

    .section .note.GNU-stack, "", %progbits
