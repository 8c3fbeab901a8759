/* The row at any instruction, which Apple's tables do not give. Handler-safe. */
#ifndef JP_TABLES_MACHO_INTERRUPTED_H
#define JP_TABLES_MACHO_INTERRUPTED_H

#include "tables/macho/index.h"

/* Inside `scratch`, or NULL where the code is ambiguous. */
const jp_cfi_row *jp_macho_row_of_interrupted(jp_macho_index *index, uintptr_t address,
                                              jp_rule_scratch *scratch);

#endif
