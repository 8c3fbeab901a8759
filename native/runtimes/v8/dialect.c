/* V8 writes perf maps and jitdumps, but its names, lines and frames are its own. */
#include "runtimes/perf_files/dialect.h"

#include "runtimes/v8/frames.h"
#include "runtimes/v8/lines.h"

/* Under JP_LOCK_ANNOUNCED. */
static struct {
    bool is_in_process;
    jp_v8_label label; /* of the record that was described last */
} v8;

static bool describe(const jp_code_record *record, jp_entry *entry) {
    const jp_v8_label *label = &v8.label;
    v8.is_in_process = v8.is_in_process || jp_v8_is_own_name(record->name);
    if (!v8.is_in_process || !jp_v8_read_name(record->name, &v8.label))
        return false;
    entry->annotations.name = label->name;
    entry->annotations.file = label->file;
    entry->annotations.first_line = label->first_line;
    entry->annotations.is_plumbing = label->is_plumbing;
    entry->annotations.line_count = label->has_false_lines ? 0 : record->line_count;
    entry->is_builtin = label->is_builtin;
    entry->has_no_rules = label->rewrites_stack;
    entry->is_interpreted = label->is_interpreted;
    entry->is_shared_interpreter = label->is_shared_interpreter;
    entry->cfi = (jp_cursor){0}; /* only TurboFan has any, and one analysis serves all tiers */
    return true;
}

static size_t write_lines(const jp_code_record *record, jitprof_line *lines) {
    if (!v8.label.has_false_lines)
        return jp_v8_own_lines(&v8.label, record, lines);
    jp_v8_learn_positions(&v8.label, record);
    return 0;
}

/* V8 reserves far more than other runtimes do. */
static bool may_have_reserved(size_t size) {
    return v8.is_in_process && size >= 64 << 20;
}

JP_AT_LOAD(add_v8) {
    static jp_dialect dialect = {.jitdump_padding = 0xdeadbeef,
                                 .describe = describe,
                                 .write_lines = write_lines,
                                 .may_have_reserved = may_have_reserved,
                                 .find_rule = jp_v8_find_rule,
                                 .rules_agree = jp_v8_rules_agree};
    jp_dialect_add(&dialect);
}
