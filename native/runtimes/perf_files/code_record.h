/* The two formats, read one item at a time from bytes that may be anything. Not for handlers. */
#ifndef JP_PERF_FILES_CODE_RECORD_H
#define JP_PERF_FILES_CODE_RECORD_H

#include "base/buffer.h"
#include "base/cursor.h"
#include "include/jitprof.h"

enum {
    JP_LONGEST_NAME = 1024,    /* with its terminator; the rest is cut off */
    JP_LONGEST_LINE = 1 << 16, /* a longer line or record is passed over */
    JP_LONGEST_RECORD = 16 << 20,
};

/* What it points to lasts until the next item is read. */
typedef struct {
    enum { JP_NO_CODE, JP_CODE_LOADED, JP_CODE_MOVED } kind;
    uint64_t address, size, old_address;
    uint64_t time;       /* monotonic ns; 0 if the file does not say */
    const uint8_t *code; /* NULL in a perf map */
    jp_cursor cfi;
    const jitprof_line *lines;
    const int32_t *columns; /* one for each of the lines; 0 unless the file has a dialect */
    size_t line_count;
    char name[JP_LONGEST_NAME], file[JP_LONGEST_NAME];
} jp_code_record;

/* Both readers start zeroed. They return how far to move on, which may be past the end of `data`,
 * or 0 if the item is not all there yet. */

typedef struct {
    bool is_in_long_line;
} jp_perf_map_reader;

size_t jp_perf_map_read(jp_perf_map_reader *reader, jp_cursor data, jp_code_record *out);

typedef struct {
    uint32_t process; /* its owner sets this; a file of any other process is not read */
    bool has_header, has_ended, has_times, has_dialect;
    jp_buffer debug, unwinding; /* records that wait for their code */
    jp_buffer lines, columns;
} jp_jitdump_reader;

size_t jp_jitdump_read(jp_jitdump_reader *reader, jp_cursor data, jp_code_record *out);

/* It can then read a file from the start again. */
void jp_jitdump_reader_clear(jp_jitdump_reader *reader);

static inline void jp_code_record_clear(jp_code_record *record) {
    __builtin_memset(record, 0, offsetof(jp_code_record, name));
    record->name[0] = record->file[0] = '\0';
}

static inline void jp_code_record_copy_name(char name[JP_LONGEST_NAME], jp_cursor text) {
    size_t length = 0;
    while (length < JP_LONGEST_NAME - 1 && text.at < text.end && *text.at)
        name[length++] = (char)*text.at++;
    name[length] = '\0';
}

#endif
