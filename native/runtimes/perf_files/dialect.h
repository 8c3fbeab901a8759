/* What one runtime's perf maps and jitdumps say beyond their formats. Its adapter adds this table
 * as the library loads. Only find_rule is handler-safe; the rest runs under JP_LOCK_ANNOUNCED. */
#ifndef JP_PERF_FILES_DIALECT_H
#define JP_PERF_FILES_DIALECT_H

#include "runtimes/perf_files/code_record.h"
#include "runtimes/perf_files/entry.h"

typedef struct jp_dialect {
    /* The padding in its jitdumps' header. In such a file, lines have columns and count from an ELF
     * header before the code. If the file is deleted, its blocks are freed once they are read. */
    uint32_t jitdump_padding;

    /* False if the record is not the runtime's. Otherwise it corrects the entry's annotations and
     * flags; the texts last until its next call. */
    bool (*describe)(const jp_code_record *record, jp_entry *entry);

    /* Called after that, if the code is new. It writes at most annotations.line_count lines, and
     * returns how many. */
    size_t (*write_lines)(const jp_code_record *record, jitprof_line *lines);

    /* Whether a mapping of this size, which has no entry yet, is likely to be for its code. */
    bool (*may_have_reserved)(size_t size);

    /* The rules of its code, in place of any CFI; and whether an address has the same rule in two
     * regions that both use them. */
    jp_rule_finder find_rule;
    bool (*rules_agree)(const jp_region *a, const jp_region *b, uintptr_t address);

    const struct jp_dialect *next;
} jp_dialect;

/* A list that is constant once the library has loaded. */
extern const jp_dialect *jp_dialects;

/* Call it from JP_AT_LOAD. It keeps `dialect`. */
static inline void jp_dialect_add(jp_dialect *dialect) {
    dialect->next = jp_dialects;
    jp_dialects = dialect;
}

#endif
