/* The sections that runtimes add to a dump. */
#ifndef JP_LIVE_SECTIONS_H
#define JP_LIVE_SECTIONS_H

#include "base/buffer.h"

/* Adds a record for each section, and says whether all of them have answered the question. */
bool jp_sections_write(uint32_t question, jp_buffer *out);

#endif
