/* Comes before each source in msvc_dialect.py. MinGW's headers need GNU C, so they are read first;
 * from then on Clang passes for Microsoft's compiler. These are the only headers that the
 * Windows build may use, and the Windows SDK or MSVC has each. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

#ifdef WITH_WINDOWS
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>

#include <aclapi.h>
#include <intrin.h>
#include <process.h>
#include <psapi.h>
#include <sddl.h>
#include <winternl.h>
#endif

#ifdef WITH_PYTHON
#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#include <opcode.h>
#endif

#undef __GNUC__
#undef __clang__
#undef __x86_64__
#undef __declspec
#undef __forceinline
#undef _ReadWriteBarrier
#define _MSC_VER 1940

/* In place of intrin.h, which is GNU C here. */
void *_AddressOfReturnAddress(void), *_ReturnAddress(void), _ReadWriteBarrier(void);
unsigned char _BitScanReverse64(unsigned long *, unsigned long long);

/* GNU C that draws no warning, and what only MinGW's headers declare. */
#pragma GCC poison __attribute__ __asm__ __asm __typeof__ __auto_type __extension__ __thread
#pragma GCC poison __int128 __builtin_expect __builtin_unreachable __builtin_trap __builtin_clzll
#pragma GCC poison __builtin_ctzll __builtin_popcountll __builtin_frame_address __builtin_memcpy
#pragma GCC poison __builtin_return_address __builtin_add_overflow __builtin_mul_overflow
#pragma GCC poison max_align_t mode_t strcasecmp strncasecmp strndup strtok_r
