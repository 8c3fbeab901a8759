/* What the Python package calls. cffi reads this file too, less its preprocessor lines.
 * None of it is for handlers. A result of type int is 0, an errno value or a refusal. */
#ifndef JP_API_BINDING_H
#define JP_API_BINDING_H

#include "base/platform.h"
#include "include/jitprof.h"
#include <stdbool.h>
#include <stddef.h>

enum jp_refusal {
    JP_ALREADY_RECORDING = -1,
    JP_NOT_A_RECORDING = -2,
    JP_NOT_A_REGULAR_FILE = -3,
    JP_FILE_IN_USE = -4,
    JP_NO_CLOCK = -5,
    JP_FOLDER_NOT_PRIVATE = -6,
    JP_SHARES_DESCRIPTORS = -7,
    JP_NOT_TRACKING = -8,
    JP_CANNOT_KEEP_EARLIER = -9,
    JP_SOCKETS_FORBIDDEN = -10,
};

/* Whether the page that holds this address can be read. */
JP_EXPORT bool jp_os_is_readable(uintptr_t address);

/* Registering code */

typedef struct jp_image jp_image;

/* What only jitprof itself says of code. */
typedef struct {
    const char *symbol, *signature; /* or NULL */
    jp_image *image;                /* or NULL */
    const uint8_t *copy;            /* or NULL; read for rules in place of the code itself */
    bool is_plumbing;
    bool was_found;   /* by an adapter, so whatever its author registers wins */
    bool is_function; /* its frame is the virtual function below */
    uint64_t function_id;
} jp_code_extras;

JP_EXPORT jitprof_region *jp_code_register(const jitprof_code *code, const jp_code_extras *extras);
JP_EXPORT jp_image *jp_image_new(const uint8_t *bytes, size_t size);
JP_EXPORT void jp_image_release(jp_image *image);

/* Returns a stand-in for a Numba pool's `parallel_for`, under which workers' samples show the
 * stack of the thread that launched them. */
JP_EXPORT uintptr_t jp_numba_follow_launches(uintptr_t pools_parallel_for);

/* GDB JIT lists */

/* Follows the list of each library that was loaded since the last call. The worker calls it too. */
JP_EXPORT void jp_gdb_search(void);

/* One list may be an adapter's to read. */
JP_EXPORT void jp_gdb_leave_to_adapter(uintptr_t descriptor);

/* Says what the libraries in this folder are compiling now. The two strings may be NULL. */
JP_EXPORT void jp_gdb_name_source(const char *folder, const char *name, const char *file,
                                  int first_line);

/* Describes a list that is in use and could not be followed, each one once. */
JP_EXPORT bool jp_gdb_take_refusal(char *text, size_t capacity);

/* Returns the descriptor of a list of what JITLink links from now on, or 0. Call it only once, and
 * while no thread is in LLVM. */
JP_EXPORT uintptr_t jp_jitlink_follow(uintptr_t emit_slot);

/* While anything records, this reads the perf map and every jitdump now. Call it when a runtime has
 * opened one, or is about to close one that it has deleted. */
JP_EXPORT void jp_announced_expect_change(void);

/* Between these two, V8's deleted jitdump is read and freed even while nothing records. They nest,
 * and the jitdump is open throughout. */
JP_EXPORT void jp_announced_add_writer(void);
JP_EXPORT void jp_announced_remove_writer(void);

/* Recording */

enum jp_recorder_option {
    JP_IS_POLLED = 1,
    JP_IN_WALL_MODE = 2,
    JP_IN_CHILD = 4,
    JP_WITH_MEMORY = 8,
    JP_ROLL_CALL = 16, /* one stack of each thread, and then it ends */
    JP_HOLDERS = 32,   /* what holds memory now, and then it ends */
    JP_IS_KEEPER = 64,
};

/* After `limit_ns`, unless that is 0, the recording ends by itself. */
JP_EXPORT int jp_recorder_start(const char *path, uint32_t rate, uint64_t limit_ns,
                                uint32_t options);

/* Returns the first failure to write, if there was one. */
JP_EXPORT int jp_recorder_stop(void);

/* Has a failure of the running recording told on stderr when it happens: this, then its cause. */
JP_EXPORT void jp_recorder_warn_on_failure(const char *opening);
JP_EXPORT bool jp_recorder_has_warned(void);

JP_EXPORT const char *jp_recorder_cause(int result);

/* Adds a record. Like the five after it, this does nothing unless a recording is running. */
JP_EXPORT void jp_recorder_add(uint16_t tag, const uint8_t *payload, size_t size);

/* Adds a record once generated code of this file and first line has been sampled, if ever. */
JP_EXPORT void jp_recorder_add_if_sampled(const char *file, int32_t first_line, uint16_t tag,
                                          const uint8_t *payload, size_t size);

/* Has the file brought up to date at the next round. */
JP_EXPORT void jp_recorder_flush_soon(void);

/* Has a thread that has just started sampled now, not at the next round. */
JP_EXPORT void jp_recorder_notice_thread(void);

/* Ends jitprof's threads, and sampling with them, until they are brought back. */
JP_EXPORT void jp_background_suspend(void);
JP_EXPORT void jp_background_resume(void);

/* As the process exits, adds its status and its CPU time to this finished recording, unless that
 * has changed by then. A later call takes the place of this one. */
JP_EXPORT void jp_exit_record_to(const char *path);

/* No later sample is of the calling thread. */
JP_EXPORT void jp_sampler_exclude_thread(void);

/* The machine's speed */

typedef struct {
    uint64_t latency_ns, throughput_ns;
} jp_reference_times;

/* Times two kinds of fixed work on the calling thread, which takes about a quarter of a ms. */
JP_EXPORT jp_reference_times jp_reference_run(void);

/* Tracking memory */

enum jp_heap_sink_user { JP_FOR_PYTHON_API = 1, JP_FOR_C_API = 2 };

/* Allocations are sampled from the first user's start to the last one's stop. */
JP_EXPORT int jp_heap_sink_start(enum jp_heap_sink_user user);
JP_EXPORT void jp_heap_sink_stop(enum jp_heap_sink_user user);

/* Raw blocks that are asked for by the library at this address are Numba's. */
JP_EXPORT void jp_heap_locate_numba(uintptr_t address);

/* The control channel */

JP_EXPORT int jp_control_start(void);
JP_EXPORT void jp_control_stop(void);

/* Sets the record that each client gets under this key, or with a size of 0 takes it away. */
JP_EXPORT void jp_streams_set_record(uint64_t key, uint16_t tag, const uint8_t *payload,
                                     size_t size);

/* For a section of dumps that has no callback: a thread waits until a dump is asked for, and then
 * gives the text. Questions are numbered. */
JP_EXPORT jitprof_section *jp_section_add(const char *name, jitprof_section_callback callback,
                                          void *data);
JP_EXPORT uint32_t jp_sections_await(uint32_t last);
JP_EXPORT uint32_t jp_sections_ask(void);
JP_EXPORT void jp_section_give(jitprof_section *section, uint32_t question, const char *text);

/* The records of one sample of the calling thread, or NULL when out of memory. */
JP_EXPORT uint8_t *jp_snapshot_records(size_t *size);
JP_EXPORT void jp_snapshot_free(uint8_t *records);

#endif
