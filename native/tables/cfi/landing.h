/* To enter an exception's landing pad, GCC's unwinder overwrites what its own frame has saved, the
 * return address too, with the registers of the frame that catches. Its CFI does not say so, and
 * would lead to callers that are not its own. Each architecture implements this header. It is
 * handler-safe. */
#ifndef JP_TABLES_CFI_LANDING_H
#define JP_TABLES_CFI_LANDING_H

#include "tables/cfi/cfi.h"

/* Whether the row is of a function that lands exceptions. */
bool jp_landing_may_happen(const jp_cfi_row *row);

/* Whether such a function, which goes on at `ip`, may have begun to overwrite its frame. */
bool jp_landing_has_begun(const jp_fde *fde, uintptr_t ip, jp_memory *memory);

#endif
