/*
 * Never run: a test walks a stack that it makes up for this code, on any host. The places that it
 * uses are at multiples of 256 bytes from the start.
 */
#define PLACE(number, before) .org 256 * number - 4 * before

    .text
    .globl _start
    PLACE(1, 1)
_start:
    .cfi_startproc
    .cfi_undefined x30
    bl signs
    brk #0
    .cfi_endproc

    PLACE(2, 4)
signs:
    .cfi_startproc
    hint #25 /* paciasp */
    .cfi_negate_ra_state
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    bl bare
    ldp x29, x30, [sp], #32
    hint #29 /* autiasp */
    ret
    .cfi_endproc

    PLACE(3, 4)
bare:
    sub sp, sp, #48
    stp x29, x30, [sp, #16]
    str x19, [sp, #32]
    bl leaf
    cbz x0, 1f
    brk #0
1:  ldr x19, [sp, #32]
    ldp x29, x30, [sp, #16]
    add sp, sp, #48
    ret

    PLACE(4, 0)
leaf:
    .cfi_startproc
    ret
    .cfi_endproc

    PLACE(5, 0)
plt_stub:
    ldr x17, [x16, #8]
    br x17

    PLACE(6, 0)
sigreturn:
    mov x8, #139
    svc #0

    PLACE(7, 3)
enters_generated_code:
    .cfi_startproc
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    blr x0
    brk #0
    .cfi_endproc

    PLACE(8, 0)
start_context:
    nop
    mov x0, x19
    cbnz x0, leaf
    b leaf
