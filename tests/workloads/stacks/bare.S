/* Loops with no CFI, straight after a function whose last rule would give them a wrong caller. */
#define FUNCTION(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

    .text
#ifdef __x86_64__
FUNCTION(neighbour)
    .cfi_startproc
    sub $40, %rsp
    .cfi_def_cfa_offset 48
    ud2
    .cfi_endproc
END(neighbour)

FUNCTION(bare_leaf)
1:  dec %rdi
    jnz 1b
    ret
END(bare_leaf)

/* The frame pointer points at what looks like a frame record. */
FUNCTION(bare_scratch)
    push %rbp
    push %rbx
    lea bare_decoy(%rip), %rbx
    push %rbx
    push %rbp
    mov %rsp, %rbp
    xor %ebx, %ebx
1:  dec %rdi
    jnz 1b
    add $16, %rsp
    pop %rbx
    pop %rbp
    ret
END(bare_scratch)

FUNCTION(never_called)
    call *%rax
bare_decoy:
    ret
END(never_called)

/* Its CFI says that it is its own caller. */
FUNCTION(own_caller)
    .cfi_startproc
    .cfi_def_cfa_offset 0
    .cfi_same_value %rip
1:  dec %rdi
    jnz 1b
    ret
    .cfi_endproc
END(own_caller)
#elif defined(__aarch64__)
FUNCTION(bare_leaf)
1:  subs x0, x0, #1
    b.ne 1b
    ret
END(bare_leaf)

FUNCTION(bare_scratch)
    stp x29, x30, [sp, #-16]!
    mov x29, x0
1:  subs x29, x29, #1
    b.ne 1b
    ldp x29, x30, [sp], #16
    ret
END(bare_scratch)

FUNCTION(own_caller)
    .cfi_startproc
    mov x1, x30
    adr x30, 2f
1:  subs x0, x0, #1
2:  b.ne 1b
    ret x1
    .cfi_endproc
END(own_caller)
#endif

    .section .note.GNU-stack, "", %progbits
