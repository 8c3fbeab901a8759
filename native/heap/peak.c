#include "heap/peak.h"

#include <math.h>

#include "heap/alloc_sampler.h"

enum { STANDARD_ERRORS = 2, HARMLESS_ERROR = 256 << 10 };

static void count(jp_peak *peak, uint64_t size, uint64_t weight, int sign) {
    uint64_t unseen = weight - size;
    if (unseen < HARMLESS_ERROR) {
        peak->sure_bytes += (uint64_t)sign * weight;
        return;
    }
    struct jp_like_samples *group = &peak->groups[jp_size_class(unseen)];
    group->bytes += (uint64_t)sign * weight;
    group->variance = group->bytes ? group->variance + sign * (double)weight * (double)unseen : 0;
    uint64_t doubt = (uint64_t)(STANDARD_ERRORS * sqrt(fmax(0, group->variance)));
    peak->sure_bytes -= group->sure_bytes;
    group->sure_bytes = group->bytes > doubt ? group->bytes - doubt : 0;
    peak->sure_bytes += group->sure_bytes;
}

bool jp_peak_add(jp_peak *peak, uint64_t size, uint64_t weight) {
    count(peak, size, weight, 1);
    if (peak->sure_bytes <= peak->most_sure_bytes)
        return false;
    peak->most_sure_bytes = peak->sure_bytes;
    return true;
}

void jp_peak_remove(jp_peak *peak, uint64_t size, uint64_t weight) {
    count(peak, size, weight, -1);
}
