/* When the most memory was live. The highest of many estimates is mostly their largest error: one
 * short-lived block that stands for 100 MB would make a peak of its own. So the peak is the moment
 * when the lower bound of the estimate was highest, and heavy samples count only once there are
 * several. Not for handlers. */
#ifndef JP_HEAP_PEAK_H
#define JP_HEAP_PEAK_H

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. */
typedef struct {
    /* Samples are grouped by the power of two of their error, or one heavy sample's error would
     * hide all the light ones. */
    struct jp_sample_group {
        uint64_t bytes, lower_bound;
        double variance;
    } groups[64];
    uint64_t lower_bound, highest_lower_bound;
} jp_peak;

/* Count a sampled block in and out. The first returns whether that makes a new peak. */
bool jp_peak_add(jp_peak *peak, uint64_t size, uint64_t weight);
void jp_peak_remove(jp_peak *peak, uint64_t size, uint64_t weight);

#endif
