/* What the Python package calls in the extension module itself. cffi reads this file too. */
#ifndef JP_CPYTHON_MODULE_H
#define JP_CPYTHON_MODULE_H

#include <stdint.h>

/* Puts Python's frames into every later recording. Call it once. */
void jp_cpython_install(void);

/* The id that recordings give the library or program that holds the interpreter. */
uint64_t jp_cpython_library_id(void);

#endif
