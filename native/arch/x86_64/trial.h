/* Tests a guessed state against the code that follows. Not for handlers. */
#ifndef JP_ARCH_X86_64_TRIAL_H
#define JP_ARCH_X86_64_TRIAL_H

#include "arch/dataflow.h"

enum jp_guess {
    JP_GUESS_RETURN,    /* a call returns here; this is tried only as far as the next call */
    JP_GUESS_CONTESTED, /* the same, but tried further, because a case could start here too */
    JP_GUESS_CASE,      /* a computed jump leads here */
};

/* From the worst to the best. */
enum jp_verdict {
    JP_REFUTED, /* it leads straight to a contradiction */
    JP_SUSPECT, /* it leads straight to something that no compiler writes */
    JP_OPEN,
    JP_CONFIRMED, /* it leads to a sound exit, or agrees with code already analysed */
};

/* Whether one rule could serve both states, by a register that calls preserve. */
bool jp_trial_agree(const jp_machine *a, const jp_machine *b);

/* Follows one path from offset, for a bounded number of instructions. */
enum jp_verdict jp_trial_run(const jp_dataflow *dataflow, size_t offset, const jp_machine *state,
                             enum jp_guess guess);

#endif
