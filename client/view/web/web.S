/* The page's markup, style and script as strings, from the files that web.mk makes. */

    .section .rodata
    .irp part, markup, style, script
    .globl web_\part
web_\part:
    .incbin "\part\().txt"
    .byte 0
    .endr

    .section .note.GNU-stack, "", %progbits
