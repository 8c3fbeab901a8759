/* jp_registers_capture(registers) gives the registers of the function that calls it. They describe
 * that frame for as long as it is there. */
#ifndef JP_ARCH_CAPTURE_H
#define JP_ARCH_CAPTURE_H

#include "arch/registers.h"

#if defined(JP_ON_WINDOWS)
#include "arch/x86_64/capture_windows.h"
#elif defined(JP_ON_X86_64)
#include "arch/x86_64/capture_posix.h"
#else
#include "arch/aarch64/capture.h"
#endif

#endif
