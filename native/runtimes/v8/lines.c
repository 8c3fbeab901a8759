#include "runtimes/v8/lines.h"

#include "base/bytes.h"
#include "base/hash_table.h"
#include "base/platform.h"

/* Either may forget, which only costs lines. */
static jp_table own_positions;
static uint8_t definitions[1 << 16]; /* scripts with no name may define a function many times */

static uint64_t hash_of(const jp_v8_label *label) {
    uint64_t hash = jp_hash((uint64_t)label->first_line << 32 | (uint32_t)label->first_column,
                            label->name, strlen(label->name));
    return jp_hash(hash, label->file, strlen(label->file));
}

static uint64_t position(int32_t line, int32_t column) {
    return (uint64_t)line << 32 | (uint32_t)column;
}

void jp_v8_learn_positions(const jp_v8_label *label, const jp_code_record *record) {
    enum { MOST_POSITIONS = 300000 }; /* 12 MB */
    if (own_positions.count > MOST_POSITIONS)
        jp_table_free(&own_positions);
    uint64_t hash = hash_of(label), function = hash + ++definitions[hash % JP_COUNT(definitions)];
    jp_table_intern(&own_positions, function, position(label->first_line, label->first_column), 1);
    for (size_t i = 0; i < record->line_count; i++)
        jp_table_intern(&own_positions, function,
                        position(record->lines[i].line, record->columns[i]), 1);
}

size_t jp_v8_own_lines(const jp_v8_label *label, const jp_code_record *record,
                       jitprof_line *lines) {
    uint64_t hash = hash_of(label), function = hash + definitions[hash % JP_COUNT(definitions)];
    size_t count = 0;
    for (size_t i = 0; i < record->line_count; i++) {
        jitprof_line row = record->lines[i];
        if (!jp_table_find(&own_positions, function, position(row.line, record->columns[i])))
            row.line = 0;
        if (count == 0 || lines[count - 1].line != row.line)
            lines[count++] = row;
    }
    return count;
}
