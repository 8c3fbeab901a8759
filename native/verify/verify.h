/* jitprof_verify in two halves, so that Python can make the call itself. cffi reads this file too.
 * Not for handlers. Failures are as in jitprof.h. */
#ifndef JP_VERIFY_VERIFY_H
#define JP_VERIFY_VERIFY_H

#include "base/platform.h"
#include "include/jitprof.h"

typedef struct jp_verifier jp_verifier;

/* Sets *verifier, unless it fails, and steps this thread from then on. */
JP_EXPORT int jp_verify_begin(const jitprof_region *region, jp_verifier **verifier);

/* On the same thread. It frees the verifier. */
JP_EXPORT int jp_verify_end(jp_verifier *verifier, jitprof_verdict *verdict);

#endif
