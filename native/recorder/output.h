/* The recording's file. Only the worker calls this. Results are 0, an errno value or a refusal. */
#ifndef JP_RECORDER_OUTPUT_H
#define JP_RECORDER_OUTPUT_H

#include <stddef.h>

/* Opens a new or empty file. An earlier recording is first renamed to PATH~, which may only be
 * another. It leaves anything else alone. */
int jp_output_create(const char *path);

/* Opens the same file again, after jp_output_close. */
int jp_output_reopen(const char *path);

int jp_output_append(const void *bytes, size_t size);
void jp_output_close(void);

#endif
