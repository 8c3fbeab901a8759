#include "verify/verify.h"

#include "base/errors.h"

static int refuse(void) {
    return jp_fail("verifying needs single steps, which jitprof takes only on Linux x86-64");
}

int jp_verify_begin(const jitprof_region *region, jp_verifier **verifier) {
    (void)region, (void)verifier;
    return refuse();
}

int jp_verify_end(jp_verifier *verifier, jitprof_verdict *verdict) {
    (void)verifier, (void)verdict;
    return refuse();
}

int jitprof_verify(const jitprof_region *region, void (*call)(void *data), void *data,
                   jitprof_verdict *verdict) {
    (void)region, (void)call, (void)data;
    if (verdict)
        *verdict = (jitprof_verdict){.finding = JITPROF_NOT_FOLLOWED};
    return refuse();
}
