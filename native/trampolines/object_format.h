/* What ELF and Mach-O spell differently, for assembly.
 *
 * No file here says .subsections_via_symbols, so Apple's linker keeps each one's code in one piece.
 */
/* clang-format off */
#ifdef __APPLE__

#define SYMBOL(name) _##name
#define LOCAL(name) L##name
#define CONSTANTS .const

.macro define name, kind
    .globl \name
    .private_extern \name
\name:
.endm

.macro finish name
.endm

.macro zeroed name, size
    .private_extern \name
    .zerofill __DATA, __bss, \name, \size, 4
.endm

#else

#define SYMBOL(name) name
#define LOCAL(name) .L##name
#define CONSTANTS .section .rodata

.macro define name, kind
    .globl \name
    .hidden \name
    .type \name, \kind
\name:
.endm

.macro finish name
    .size \name, . - \name
.endm

.macro zeroed name, size
    .bss
    .balign 16
    define \name, @object
    .zero \size
    finish \name
.endm

/* Without this the loader would make every stack executable. */
    .section .note.GNU-stack, "", @progbits

#endif
