/* Go's table for two functions, one with a call inlined. A real program's is a megabyte. */
#if VERSION == 16
#define FIELD .quad
#define TEXT 0
#define DATA 0
#else
#define FIELD .long
#define TEXT _start
#define DATA table
#endif

	.text
	.globl _start
_start:	sub $24, %rsp
	call leaf
	add $24, %rsp
	ret
leaf:	nop
	ret
end:

	.macro function entry, name, sp
	FIELD \entry - TEXT
	.long \name - names, 0, 0, \sp - series, file - series, line - series, 3, 0
#if VERSION == 20
	.long 1
#endif
	.byte 0, 0, 0, 4
	.long 0, 0, inline - series
#if VERSION == 16
	.balign 8
#endif
	FIELD 0, 0, 0, tree - DATA
	.endm

	.section .gopclntab, "a"
	.balign 8
table:	.long VERSION_MAGIC
	.byte 0, 0, 1, 8
	.quad 2, 1
#if VERSION != 16
	.quad 0
#endif
	.quad names - table, units - table, files - table, series - table, functions - table
names:	.asciz "runtime.goexit"
name:	.asciz "main.leaf"
units:	.long 0
files:	.asciz "/src/main.go"
series:	.byte 0
framed:	.byte 2, 4, 48, 9, 47, 1, 0
bare:	.byte 2, 2, 0
file:	.byte 2, 14, 0
line:	.byte 20, 4, 2, 10, 0
inline:	.byte 0, 4, 2, 5, 1, 5, 0
	.balign 8
functions:
	FIELD _start - TEXT, first - functions, leaf - TEXT, second - functions, end - TEXT, 0
first:	function _start, names, framed
second:	function leaf, name, bare
#if VERSION == 20
tree:	.long 0, name - names, 0, 1
#else
tree:	.long 0, 0, 1, name - names, 0
#endif

	.section .noptrdata, "aw"
	.balign 8
	.quad table, names
	.fill 20, 8, 0
	.quad _start
	.fill 15, 8, 0
	.quad table, 0, table
