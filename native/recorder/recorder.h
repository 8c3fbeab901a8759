/* The program's own recording, which goes to a file. There is one at a time. Nothing here is for
 * handlers. A result of type int is 0, an errno value or a refusal. */
#ifndef JP_RECORDER_RECORDER_H
#define JP_RECORDER_RECORDER_H

#include <stdbool.h>

#include "base/errors.h"
#include "include/jitprof.h"

/* A prime, so that the samples do not fall in step with work that repeats each millisecond. */
enum { JP_DEFAULT_RATE = 997 };
/* A signal alone costs some 15 microseconds, which is a third of this rate's period. */
enum { JP_HIGHEST_RATE = 20000 };

enum jp_recorder_option {
    JP_IS_POLLED = 1, /* samples are kept for jitprof_poll too */
    JP_IN_WALL_MODE = 2,
    JP_IN_CHILD = 4, /* the process may be killed as soon as its work is done */
    JP_WITH_MEMORY = 8,
};

/* After `limit_ns`, unless that is 0, the recording ends by itself. It must still be stopped. */
JP_EXPORT int jp_recorder_start(const char *path, uint32_t rate, uint64_t limit_ns,
                                uint32_t options);

/* Returns the first failure to write, if there was one. */
JP_EXPORT int jp_recorder_stop(void);

/* If the running recording fails, this text and the cause are written to stderr at once. The second
 * says whether that has happened to the latest recording. */
JP_EXPORT void jp_recorder_warn_on_failure(const char *opening);
JP_EXPORT bool jp_recorder_has_warned(void);

/* Describes a result other than 0. The caller does not free the text. */
JP_EXPORT const char *jp_recorder_cause(int result);

/* These add a record; like the next, only while a recording is running. */
JP_EXPORT void jp_recorder_add(uint16_t tag, const uint8_t *payload, size_t size);
JP_EXPORT void jp_recorder_add_info(const char *key, const char *value);

/* Adds a record once generated code of this file and first line has been sampled, if ever. */
JP_EXPORT void jp_recorder_add_if_sampled(const char *file, int32_t first_line, uint16_t tag,
                                          const uint8_t *payload, size_t size);

/* As the process exits, adds its status and its CPU time to this finished recording, unless that
 * has changed by then. A later call takes the place of this one. */
JP_EXPORT void jp_exit_record_to(const char *path);

#endif
