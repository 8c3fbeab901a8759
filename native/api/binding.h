/* What the Python package calls. cffi reads this file too, less its preprocessor lines.
 * None of it is for handlers. A result of type int is 0, an errno value or a refusal. */
#ifndef JP_API_BINDING_H
#define JP_API_BINDING_H

#include "base/errors.h"
#include "include/jitprof.h"
#include <stdbool.h>
#include <stddef.h>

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
