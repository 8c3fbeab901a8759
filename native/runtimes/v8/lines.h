/* Which of the lines in V8's optimized code are the function's own. It all needs JP_LOCK_ANNOUNCED.
 *
 * V8 gives inlined code its callee's positions, and does not say which those are. But Sparkplug
 * inlines nothing, so its positions, though at false offsets, are all of the function's own. */
#ifndef JP_V8_LINES_H
#define JP_V8_LINES_H

#include "runtimes/v8/code_names.h"

/* Remembers the positions of a function's Sparkplug code. */
void jp_v8_learn_positions(const jp_v8_label *label, const jp_code_record *record);

/* Writes the lines of a function's optimized code to `lines`, which has room for as many as
 * `record` has, and returns their count. A position that is not known to be its own gets no line.
 */
size_t jp_v8_own_lines(const jp_v8_label *label, const jp_code_record *record, jitprof_line *lines);

#endif
