/* perf's jitdump: code, names and lines, each with the time from which it holds. The format is in
 * Linux's tools/perf/Documentation/jitdump-specification.txt. */
#ifndef JP_BINARY_JITDUMP_H
#define JP_BINARY_JITDUMP_H

#include <stdint.h>

enum {
    JP_JITDUMP_MAGIC = 0x4a695444,
    JP_JITDUMP_BY_JITPROF = 0x666f7270, /* in the padding, so that it is never read back */
    JP_JITDUMP_COUNTS_CYCLES = 1,       /* a flag: times are not those of a clock */
};

enum {
    JP_JITDUMP_LOAD = 0,
    JP_JITDUMP_MOVE = 1,
    JP_JITDUMP_DEBUG_INFO = 2,
    JP_JITDUMP_UNWINDING_INFO = 4,
};

typedef struct {
    uint32_t magic, version, size, machine, padding, process;
    uint64_t time, flags;
} jp_jitdump_header;

#endif
