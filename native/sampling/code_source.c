#include "sampling/code_source.h"

/* Both are constant once the library has loaded. */
static jp_code_source *sources;
const jp_late_namer *jp_late_names;

void jp_code_source_add(jp_code_source *source) {
    source->next = sources;
    sources = source;
}

void jp_code_sources_notify(enum jp_source_event event) {
    for (const jp_code_source *source = sources; source; source = source->next)
        if (source->on[event])
            source->on[event]();
}
