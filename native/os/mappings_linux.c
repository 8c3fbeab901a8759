#include "os/mappings_linux.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/os.h"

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

/* False if there were none. */
static bool visit_file(const char *path, bool only_code, jp_mapping_visitor visit, void *context) {
    enum { CAPACITY = 32 << 10 }; /* a path has at most 4 KB, or 16 with every byte escaped */
    char *text = malloc(CAPACITY);
    int file = text ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    size_t size = 0;
    bool has_lines = false;
    for (ssize_t more; file >= 0 && (more = read(file, text + size, CAPACITY - size)) > 0;) {
        char *line = text, *limit = text + size + more;
        for (char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
            *end = '\0';
            has_lines = true;
            visit_line(line, only_code, visit, context);
        }
        size = (size_t)(limit - line);
        memmove(text, line, size);
    }
    if (file >= 0)
        close(file);
    free(text);
    return has_lines;
}

/* The first is the one that qemu emulates, and is empty once the main thread has ended. */
static bool visit_lines(bool only_code, jp_mapping_visitor visit, void *context) {
    return visit_file("/proc/self/maps", only_code, visit, context) ||
           visit_file("/proc/thread-self/maps", only_code, visit, context);
}

bool jp_mappings_visit_all(jp_mapping_visitor visit, void *context) {
    return visit_lines(false, visit, context);
}

bool jp_mappings_visit(jp_mapping_visitor visit, void *context) {
    return visit_lines(true, visit, context);
}

typedef struct {
    uintptr_t *starts;
    size_t capacity, count;
} listing;

static void list_start(const jp_mapping *mapping, void *context) {
    listing *list = context;
    if (list->count < list->capacity)
        list->starts[list->count] = mapping->start;
    list->count++;
}

size_t jp_os_list_code(uintptr_t *starts, size_t capacity) {
    listing list = {starts, capacity, 0};
    jp_mappings_visit(list_start, &list);
    return list.count;
}
