/* The numbers of the recording format. docs/format.md describes the records. */
#ifndef JP_BASE_FORMAT_H
#define JP_BASE_FORMAT_H

#define JP_MAGIC "\x89jitprof\r\n\x1a\n"
enum { JP_MAGIC_SIZE = sizeof JP_MAGIC - 1, JP_FORMAT_VERSION = 2 };

/* The first bytes of each record. */
#define JP_RECORD_MARK "\xa7J"

enum jp_tag {
    JP_TAG_START = 1,
    JP_TAG_PROGRESS,
    JP_TAG_INFO,
    JP_TAG_THREAD,
    JP_TAG_IMAGE,
    JP_TAG_LIBRARY,
    JP_TAG_REGION,
    JP_TAG_PYTHON_CODE,
    JP_TAG_NODES,
    JP_TAG_SAMPLES,
    JP_TAG_SYMBOLS,
    JP_TAG_FUNCTION,
    JP_TAG_STATE,
    JP_TAG_SOURCE,
    JP_TAG_COMPILE,
    JP_TAG_LEAVES,
    JP_TAG_LEAF_SAMPLES,
    JP_TAG_MEMORY,
    JP_TAG_SECTION,
    JP_TAG_MAPPING,
    JP_TAG_LATE_NAME = 21,
    JP_TAG_WITHDRAWN = 22,
    JP_TAG_EXCERPT = 24,
    JP_TAG_ORIGIN = 25,
    JP_TAG_ROUNDS = 28,
    JP_TAG_REGISTERS,
    JP_TAG_MODULE,
};

/* A sampled value is a small number's top bits and their shift, an address's word within its page,
 * or neither. */
enum {
    JP_VALUE_KEPT_BITS = 4,
    JP_VALUE_SMALL_BITS = 22,
    JP_VALUE_NEGATIVE = 0x200,
    JP_VALUE_ADDRESS = 0x400,
    JP_VALUE_OTHER = 0x800,
};

/* Why frames are missing. A gap is a frame whose code id is 0 and whose offset is one of these. */
enum jp_gap {
    JP_GAP_NONE,         /* the walk reached the root */
    JP_GAP_UNKNOWN_CODE, /* an address in no region */
    JP_GAP_NO_RULE,      /* a region that cannot say where its caller is */
    JP_GAP_BAD_STACK,    /* a rule led outside the stack, or to something no call left there */
    JP_GAP_TOO_DEEP,
    JP_GAP_NATIVE_FRAMES, /* between Python frames that the native walk never reached */
    JP_GAP_THREAD_START,  /* above the last of those */
    JP_GAP_PYTHON_FRAMES, /* the interpreter was between two consistent states */
    JP_GAP_OVERFLOW,      /* the whole stack: the recording has as many nodes as it may */
    JP_GAP_NOT_SEEN,      /* the whole stack: a thread missed a dump, or a block's stack was lost */
    JP_GAP_GUEST_FRAMES,  /* a frames hook was in doubt */
};

/* What each gap is called in a stack. */
static const char *const JP_GAP_NAMES[] = {
    [JP_GAP_NONE] = "[not recorded]",
    [JP_GAP_UNKNOWN_CODE] = "[unknown code]",
    [JP_GAP_NO_RULE] = "[no unwind rule]",
    [JP_GAP_BAD_STACK] = "[bad stack]",
    [JP_GAP_TOO_DEEP] = "[too deep]",
    [JP_GAP_NATIVE_FRAMES] = "[native frames missing]",
    [JP_GAP_THREAD_START] = "[thread start missing]",
    [JP_GAP_PYTHON_FRAMES] = "[Python frames in doubt]",
    [JP_GAP_OVERFLOW] = "[too many stacks]",
    [JP_GAP_NOT_SEEN] = "[not seen]",
    [JP_GAP_GUEST_FRAMES] = "[guest frames in doubt]",
};

/* Added to the line of a virtual function that a compiler has inlined. */
#define JP_LINE_IS_INLINED 0x80000000u
#define JP_LINE_LIMIT 0x40000000u

/* The code id of the frame between a launcher's stack and the work that a pool does for it. */
#define JP_LAUNCH_CODE UINT64_MAX

enum jp_heap {
    JP_HEAP_RAW, /* in no record: CPython's raw allocator, which serves Python or Numba */
    JP_HEAP_PYTHON,
    JP_HEAP_NUMPY,
    JP_HEAP_NUMBA,
    JP_HEAP_RUNTIME,
    JP_HEAP_COUNT,
};

enum jp_progress_flag {
    JP_USED_PERF_EVENT = 1,
    JP_USED_CPU_TIMER = 2,
    JP_STOPPED = 4,
    JP_WALL_TIME = 8,
    JP_USED_SAMPLER_THREAD = 16,
    JP_HAS_SKID = 32, /* system calls have had samples of the code before them */
};

enum { JP_REGION_IS_PLUMBING = 1, JP_LIBRARY_HAS_BUILD_ID = 1, JP_THREAD_NAMED_BY_PROGRAM = 1 };

#endif
