/* Telling apart functions that a program makes from text, which may share name, file and lines. */
#ifndef JP_CPYTHON_CODE_DIGEST_H
#define JP_CPYTHON_CODE_DIGEST_H

#include "runtimes/cpython/cpython.h"

/* A hash of the bytecode, names and constants of a live code object. It is the same in every
 * process, and however the interpreter has specialized the code. 0 if a part cannot be read.
 * Handler-safe. */
uint64_t jp_code_digest(const PyCodeObject *code, jp_memory *memory);

#endif
