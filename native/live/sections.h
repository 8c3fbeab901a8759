/* The sections that runtimes add to a dump. Each dump is a numbered request for their texts.
 * Nothing here is for handlers. */
#ifndef JP_LIVE_SECTIONS_H
#define JP_LIVE_SECTIONS_H

#include "base/buffer.h"
#include "include/jitprof.h"

/* As jitprof_add_section, but `callback` may be NULL. Some thread must then await each request, and
 * give the section its text, which is copied and may be NULL. */
JP_EXPORT jitprof_section *jp_section_add(const char *name, jitprof_section_callback callback,
                                          void *data);
JP_EXPORT void jp_section_give(jitprof_section *section, uint32_t request, const char *text);

/* The first makes a request. The second waits for one after `last`. Both return its number. */
JP_EXPORT uint32_t jp_sections_ask(void);
JP_EXPORT uint32_t jp_sections_await(uint32_t last);

/* Private from here on: Python does not see the rest. */

/* Adds a record for each section, and returns whether all of them have answered the request. */
bool jp_sections_write(uint32_t request, jp_buffer *out);

#endif
