/* Tries out a guess at an instruction's state against the code that follows it. */
#ifndef JP_X86_64_TRIAL_H
#define JP_X86_64_TRIAL_H

#include "walk.h"

/* From the worst to the best. */
enum jp_verdict {
    JP_REFUTED,    /* it leads straight to a contradiction */
    JP_MISALIGNED, /* it leads straight to a call that breaks the calling convention */
    JP_OPEN,
    JP_CONFIRMED, /* it leads to a sound return, or agrees with code already walked */
};

/* Whether one rule could serve both states. */
bool jp_trial_agree(const jp_machine *a, const jp_machine *b);

/* Unless past_calls is set, the trial ends at the first call. Its work is bounded. */
enum jp_verdict jp_trial_run(const jp_walk *walk, size_t offset, const jp_machine *guess,
                             bool past_calls);

#endif
