#include "announced/mappings_linux.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void visit_line(const char *line, bool only_code, jp_mapping_visitor visit, void *context) {
    const char *access = strchr(line, ' ');
    jp_mapping mapping;
    int path_at = 0;
    if (!access || strnlen(access, 4) < 4 || (only_code && access[3] != 'x') ||
        sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64 " %n", &mapping.start,
               &mapping.end, mapping.access, &mapping.inode, &path_at) != 4)
        return;
    mapping.path = line + path_at;
    visit(&mapping, context);
}

static bool visit_lines(bool only_code, jp_mapping_visitor visit, void *context) {
    enum { CAPACITY = 32 << 10 }; /* a path has at most 4 KB, or 16 with every byte escaped */
    char *text = malloc(CAPACITY);
    int file = text ? open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC) : -1;
    size_t size = 0;
    for (ssize_t more; file >= 0 && (more = read(file, text + size, CAPACITY - size)) > 0;) {
        char *line = text, *limit = text + size + more;
        for (char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
            *end = '\0';
            visit_line(line, only_code, visit, context);
        }
        size = (size_t)(limit - line);
        memmove(text, line, size);
    }
    if (file >= 0)
        close(file);
    free(text);
    return file >= 0;
}

bool jp_mappings_visit_all(jp_mapping_visitor visit, void *context) {
    return visit_lines(false, visit, context);
}

bool jp_mappings_visit(jp_mapping_visitor visit, void *context) {
    return visit_lines(true, visit, context);
}
