/* When the most memory was live. The highest of many estimates is mostly their largest error: one
 * short-lived block that stands for 100 MB would make a peak of its own. So the peak is the moment
 * when the most was surely live, and samples that stand for much count only in numbers. */
#ifndef JP_HEAP_PEAK_H
#define JP_HEAP_PEAK_H

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. */
typedef struct {
    /* By their power of two, or one heavy sample's error would hide all the light ones. */
    struct jp_like_samples {
        uint64_t bytes, sure_bytes;
        double variance;
    } groups[64];
    uint64_t sure_bytes, most_sure_bytes;
} jp_peak;

/* Returns whether this makes a new peak. */
bool jp_peak_add(jp_peak *peak, uint64_t size, uint64_t weight);
void jp_peak_remove(jp_peak *peak, uint64_t size, uint64_t weight);

#endif
