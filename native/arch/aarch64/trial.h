/* Tests a guessed state against the code that follows. Not for handlers. */
#ifndef JP_ARCH_AARCH64_TRIAL_H
#define JP_ARCH_AARCH64_TRIAL_H

#include "arch/dataflow.h"

/* From the worst to the best. */
enum jp_verdict {
    JP_REFUTED, /* it leads straight to a contradiction */
    JP_OPEN,
    JP_CONFIRMED, /* it leads to a sound call or exit, or agrees with code already analysed */
};

/* Whether one rule could serve both states. */
bool jp_trial_agree(const jp_machine *a, const jp_machine *b);

/* Follows one path from offset, for a bounded number of instructions. */
enum jp_verdict jp_trial_run(const jp_dataflow *dataflow, size_t offset, const jp_machine *state);

#endif
