#include "heap/peak.h"

#include <math.h>

#include "heap/alloc_sampler.h"

enum { STANDARD_ERRORS = 2, HARMLESS_ERROR = 256 << 10 };

static void count(jp_peak *peak, uint64_t size, uint64_t weight, int sign) {
    uint64_t unseen = weight - size;
    if (unseen < HARMLESS_ERROR) {
        peak->lower_bound += (uint64_t)sign * weight;
        return;
    }
    struct jp_sample_group *group = &peak->groups[jp_size_class(unseen)];
    group->bytes += (uint64_t)sign * weight;
    group->variance = group->bytes ? group->variance + sign * (double)weight * (double)unseen : 0;
    uint64_t margin = (uint64_t)(STANDARD_ERRORS * sqrt(fmax(0, group->variance)));
    peak->lower_bound -= group->lower_bound;
    group->lower_bound = group->bytes > margin ? group->bytes - margin : 0;
    peak->lower_bound += group->lower_bound;
}

bool jp_peak_add(jp_peak *peak, uint64_t size, uint64_t weight) {
    count(peak, size, weight, 1);
    if (peak->lower_bound <= peak->highest_lower_bound)
        return false;
    peak->highest_lower_bound = peak->lower_bound;
    return true;
}

void jp_peak_remove(jp_peak *peak, uint64_t size, uint64_t weight) {
    count(peak, size, weight, -1);
}
