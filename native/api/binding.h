/* What only the Python package calls, and no module of the core. None of it is for handlers. */
#ifndef JP_API_BINDING_H
#define JP_API_BINDING_H

#include <stddef.h>

#include "base/platform.h"

/* The records of one sample of the calling thread, or NULL when out of memory. Free them by the
 * second. */
JP_EXPORT uint8_t *jp_snapshot_records(size_t *size);
JP_EXPORT void jp_snapshot_free(uint8_t *records);

typedef struct {
    uint64_t latency_ns, throughput_ns;
} jp_reference_times;

/* Times two kinds of fixed work on the calling thread, which takes about a quarter of a ms. */
JP_EXPORT jp_reference_times jp_reference_run(void);

#endif
