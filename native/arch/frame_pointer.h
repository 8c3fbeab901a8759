/* Rules for code that keeps a frame pointer. Each architecture implements this header. Not for
 * handlers. */
#ifndef JP_ARCH_FRAME_POINTER_H
#define JP_ARCH_FRAME_POINTER_H

#include <stddef.h>

#include "arch/rule.h"

/* As jp_code_derive_rows, but code[0..size) may hold any number of functions, or part of one. */
size_t jp_frame_pointer_rows(const uint8_t *code, size_t size, jp_row **rows);

/* The same for code of which nothing is known. There are no rows unless it shows that it is a
 * function, by starting with the usual prologue or by returning. */
size_t jp_rows_of_unknown_code(const uint8_t *code, size_t size, jp_row **rows);

#endif
