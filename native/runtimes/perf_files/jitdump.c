/* Records are not aligned, and those for lines and unwinding come before their code's. */
#include <string.h>

#include "binary/jitdump.h"
#include "runtimes/perf_files/dialect.h"

enum { RECORD_HEADER_SIZE = 16 };

/* Some writers add this to a line's address, for the ELF header that perf once put before code. */
enum { ELF_HEADER_SIZE = 0x40 };

static jp_cursor cursor_on(const jp_buffer *buffer) {
    if (buffer->failed || !buffer->size)
        return (jp_cursor){.failed = true};
    return (jp_cursor){buffer->bytes, buffer->bytes + buffer->size, false};
}

static void keep(jp_buffer *buffer, jp_cursor data) {
    buffer->size = 0;
    if (!data.failed)
        jp_buffer_add(buffer, data.at, (size_t)(data.end - data.at));
}

/* With its terminator. */
static jp_cursor take_text(jp_cursor *data) {
    const uint8_t *end = data->failed ? NULL : memchr(data->at, 0, (size_t)(data->end - data->at));
    return jp_cursor_take(data, end ? (uint64_t)(end + 1 - data->at) : UINT64_MAX);
}

static void add_line(jp_jitdump_reader *reader, jitprof_line row, int32_t column) {
    size_t count = reader->lines.size / sizeof row;
    if (reader->lines.failed || reader->columns.failed)
        return;
    if (count) {
        jitprof_line *last = (jitprof_line *)reader->lines.bytes + count - 1;
        int32_t *last_column = (int32_t *)reader->columns.bytes + count - 1;
        if (last->code_offset == row.code_offset) {
            *last = row;
            *last_column = column;
        }
        if (last->code_offset > row.code_offset ||
            (last->line == row.line && *last_column == column))
            return;
    }
    jp_buffer_add(&reader->lines, &row, sizeof row);
    jp_buffer_add(&reader->columns, &column, sizeof column);
}

/* A region has one file: that of its first line. */
static void read_lines(jp_jitdump_reader *reader, jp_code_record *out) {
    jp_cursor data = cursor_on(&reader->debug), first_file = {0};
    if (jp_cursor_unsigned(&data, 8) != out->address)
        return;
    reader->lines.size = reader->columns.size = 0;
    uint64_t count = jp_cursor_unsigned(&data, 8), shift = 0;
    bool is_in_first_file = true;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t offset = jp_cursor_unsigned(&data, 8) - out->address;
        int32_t line = (int32_t)jp_cursor_unsigned(&data, 4);
        int32_t column = (int32_t)jp_cursor_unsigned(&data, 4); /* others put a discriminator */
        jp_cursor file = take_text(&data);
        if (file.failed)
            break;
        if (i == 0) {
            first_file = file;
            jp_code_record_copy_name(out->file, file);
            if (reader->has_dialect ? offset >= ELF_HEADER_SIZE : offset == ELF_HEADER_SIZE)
                shift = ELF_HEADER_SIZE;
        } else if (strcmp((const char *)file.at, "\xff") != 0) { /* that means "as before" */
            is_in_first_file = strcmp((const char *)file.at, (const char *)first_file.at) == 0;
        }
        jitprof_line row = {(uint32_t)(offset - shift), is_in_first_file && line > 0 ? line : 0};
        if (offset - shift < out->size)
            add_line(reader, row, reader->has_dialect ? column : 0);
    }
    out->lines = (const jitprof_line *)reader->lines.bytes;
    out->columns = (const int32_t *)reader->columns.bytes;
    if (!reader->lines.failed && !reader->columns.failed)
        out->line_count = reader->lines.size / sizeof *out->lines;
}

static bool starts_with_cie(jp_cursor data) {
    return jp_cursor_unsigned(&data, 4) > 4 && jp_cursor_unsigned(&data, 4) == 0 && !data.failed;
}

/* The specification puts .eh_frame_hdr first; perf and most writers put it last. */
static void read_unwinding(jp_jitdump_reader *reader, jp_code_record *out) {
    jp_cursor record = cursor_on(&reader->unwinding);
    uint64_t size = jp_cursor_unsigned(&record, 8), index_size = jp_cursor_unsigned(&record, 8);
    jp_cursor_take(&record, 8);
    jp_cursor data = jp_cursor_take(&record, size);
    if (!starts_with_cie(data))
        jp_cursor_take(&data, index_size);
    jp_cursor entries = jp_cursor_take(&data, size - index_size);
    if (starts_with_cie(entries))
        out->cfi = entries;
}

static void read_load(jp_jitdump_reader *reader, jp_cursor body, jp_code_record *out) {
    jp_cursor_take(&body, 16); /* process, thread and virtual address */
    out->address = jp_cursor_unsigned(&body, 8);
    out->size = jp_cursor_unsigned(&body, 8);
    jp_cursor_take(&body, 8);
    jp_code_record_copy_name(out->name, take_text(&body));
    out->code = jp_cursor_take(&body, out->size).at;
    if (!body.failed) {
        out->kind = JP_CODE_LOADED;
        read_lines(reader, out);
        read_unwinding(reader, out);
    }
    reader->debug.size = reader->unwinding.size = 0;
}

static void read_move(jp_cursor body, jp_code_record *out) {
    jp_cursor_take(&body, 16);
    out->old_address = jp_cursor_unsigned(&body, 8);
    out->address = jp_cursor_unsigned(&body, 8);
    out->size = jp_cursor_unsigned(&body, 8);
    out->kind = body.failed ? JP_NO_CODE : JP_CODE_MOVED;
}

static size_t read_header(jp_jitdump_reader *reader, jp_cursor data) {
    jp_jitdump_header header;
    if (jp_cursor_take(&data, sizeof header).failed)
        return 0;
    memcpy(&header, data.at - sizeof header, sizeof header);
    reader->has_header = true;
    reader->has_ended = header.magic != JP_JITDUMP_MAGIC || header.size < sizeof header ||
                        header.process != reader->process ||
                        header.padding == JP_JITDUMP_BY_JITPROF;
    reader->has_times = !(header.flags & JP_JITDUMP_COUNTS_CYCLES);
    for (const jp_dialect *dialect = jp_dialects; dialect; dialect = dialect->next)
        reader->has_dialect |= header.padding == dialect->jitdump_padding;
    return reader->has_ended ? 0 : header.size;
}

size_t jp_jitdump_read(jp_jitdump_reader *reader, jp_cursor data, jp_code_record *out) {
    jp_code_record_clear(out);
    if (!reader->has_header)
        return read_header(reader, data);
    uint64_t kind = jp_cursor_unsigned(&data, 4), size = jp_cursor_unsigned(&data, 4);
    uint64_t time = jp_cursor_unsigned(&data, 8);
    reader->has_ended |= !data.failed && size < RECORD_HEADER_SIZE;
    if (data.failed || reader->has_ended)
        return 0;
    if (size > JP_LONGEST_RECORD) {
        reader->debug.size = reader->unwinding.size = 0;
        return size;
    }
    jp_cursor body = jp_cursor_take(&data, size - RECORD_HEADER_SIZE);
    if (body.failed)
        return 0;
    out->time = reader->has_times ? time : 0;
    if (kind == JP_JITDUMP_LOAD)
        read_load(reader, body, out);
    else if (kind == JP_JITDUMP_MOVE)
        read_move(body, out);
    else if (kind == JP_JITDUMP_DEBUG_INFO)
        keep(&reader->debug, body);
    else if (kind == JP_JITDUMP_UNWINDING_INFO)
        keep(&reader->unwinding, body);
    return size;
}

void jp_jitdump_reader_clear(jp_jitdump_reader *reader) {
    jp_buffer_free(&reader->debug);
    jp_buffer_free(&reader->unwinding);
    jp_buffer_free(&reader->lines);
    jp_buffer_free(&reader->columns);
    *reader = (jp_jitdump_reader){.process = reader->process};
}
