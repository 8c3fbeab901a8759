/* A line is "START SIZE NAME", with both numbers in hexadecimal. */
#include <string.h>

#include "runtimes/perf_files/code_record.h"

static bool is_blank(uint8_t letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\0';
}

static bool skip_blanks(jp_cursor *line) {
    const uint8_t *start = line->at;
    while (line->at < line->end && is_blank(*line->at))
        line->at++;
    return line->at > start;
}

static int digit_of(uint8_t letter) {
    uint8_t lower = letter | 0x20;
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static bool read_number(jp_cursor *line, uint64_t *number) {
    if (line->end - line->at > 2 && line->at[0] == '0' && (line->at[1] | 0x20) == 'x')
        line->at += 2;
    const uint8_t *start = line->at;
    for (; line->at < line->end && digit_of(*line->at) >= 0 && !(*number >> 60); line->at++)
        *number = *number << 4 | (uint64_t)digit_of(*line->at);
    return line->at > start && skip_blanks(line);
}

static void read_line(jp_cursor line, jp_code_record *out) {
    skip_blanks(&line);
    while (line.end > line.at && is_blank(line.end[-1]))
        line.end--;
    if (read_number(&line, &out->address) && read_number(&line, &out->size)) {
        jp_code_record_copy_name(out->name, line);
        out->kind = JP_CODE_LOADED;
    }
}

size_t jp_perf_map_read(jp_perf_map_reader *reader, jp_cursor data, jp_code_record *out) {
    jp_code_record_clear(out);
    size_t size = (size_t)(data.end - data.at);
    const uint8_t *end = memchr(data.at, '\n', size < JP_LONGEST_LINE ? size : JP_LONGEST_LINE);
    if (!end && size < JP_LONGEST_LINE)
        return 0;
    if (end && !reader->is_in_long_line)
        read_line((jp_cursor){data.at, end, false}, out);
    reader->is_in_long_line = !end;
    return end ? (size_t)(end + 1 - data.at) : JP_LONGEST_LINE;
}
