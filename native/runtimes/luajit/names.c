/* A Lua function has no name of its own. It gets one as it is loaded or, if that was before jitprof
 * started, when it is first sampled, and keeps it in the interpreter and in traces. An address is
 * only reused by a load, which names it anew. */
#include <stdatomic.h>

#include "base/bytes.h"
#include "runtimes/luajit/vm.h"

enum { BUCKETS = 1 << 12, WAYS = 4, LONGEST_PATH = 1024, DEEPEST_NESTING = 64 };

/* Threads write entries without any lock. One that two of them have torn fails its checksum. */
typedef struct {
    uint64_t key, checksum;
    uint64_t id; /* 0 until it is sampled */
    jp_luajit_name name;
} entry;

static entry cache[BUCKETS][WAYS];

/* Only what never changes: the compiler patches a function's instructions and flags. */
static uint64_t key_of(prototype function) {
    const lua_prototype *view = function.view;
    uint64_t fields[] = {function.address, view->chunk_name, (uint32_t)view->first_line,
                         view->size};
    return jp_hash(0, fields, sizeof fields);
}

static uint64_t checksum_of(const entry *entry) {
    return jp_hash(entry->key ^ entry->id, entry->name.text,
                   strnlen(entry->name.text, sizeof entry->name));
}

JP_READS_ANYTHING static bool cache_find(uint64_t key, entry *found) {
    for (const entry *way = cache[key % BUCKETS]; way < cache[key % BUCKETS] + WAYS; way++) {
        if (way->key == key) {
            *found = *way;
            atomic_signal_fence(memory_order_seq_cst); /* the copy is what is checked */
            return found->key == key && found->checksum == checksum_of(found);
        }
    }
    return false;
}

JP_READS_ANYTHING static void cache_insert(entry *added) {
    entry *bucket = cache[added->key % BUCKETS], *chosen = NULL;
    size_t first = (added->key >> 32) % WAYS;
    /* The way with its key, or else an empty one, or else one that was never sampled. */
    for (int choice = 0; choice < 3; choice++) {
        for (size_t i = 0; !chosen && i < WAYS; i++) {
            entry *way = &bucket[(first + i) % WAYS];
            if (choice == 0 ? way->key == added->key : choice == 1 ? !way->key : !way->id)
                chosen = way;
        }
    }
    added->checksum = checksum_of(added);
    *(chosen ? chosen : &bucket[first]) = *added;
}

static void add_number(jp_luajit_name *name, uint32_t number) {
    char digits[12] = "", *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    jp_luajit_add_text(name, first);
}

/* A chunk is named "@path", "=label", or by its own text. lupa's are "<python>". */
static void read_file(prototype function, char file[LONGEST_PATH]) {
    enum { LONGEST_QUOTE = 40 };
    uintptr_t address = function.view->chunk_name;
    const lua_string *string = object_at(address, TYPE_STRING, sizeof *string);
    size_t length = !string ? 0 : string->length < LONGEST_PATH ? string->length : LONGEST_PATH - 1;
    const char *text = length ? jitprof_read(address + sizeof *string, length) : NULL;
    uint8_t *end = (uint8_t *)file;
    if (text && (*text == '@' || *text == '=' || *text == '<')) {
        end = *text == '<' ? jp_put_raw(end, text, length) : jp_put_raw(end, text + 1, length - 1);
    } else if (text) {
        size_t shown = 0;
        while (shown < length && shown < LONGEST_QUOTE && (uint8_t)text[shown] >= ' ')
            shown++;
        end = jp_put_raw(jp_put_raw(end, "[string \"", 9), text, shown);
        end = shown < length ? jp_put_raw(end, "...\"]", 5) : jp_put_raw(end, "\"]", 2);
    }
    *end = '\0';
}

static void name_by_location(prototype function, const char *file, jp_luajit_name *name) {
    const char *slash = *file == '[' ? NULL : strrchr(file, '/');
    jp_luajit_add_text(name, slash ? slash + 1 : file);
    jp_luajit_add_text(name, ":");
    add_number(name, (uint32_t)function.view->first_line);
}

static entry entry_for(prototype function, const jp_luajit_scope *scope) {
    entry found;
    if (!cache_find(key_of(function), &found))
        found = (entry){.key = key_of(function)};
    if (found.id)
        return found;
    char file[LONGEST_PATH];
    int first_line = function.view->first_line;
    read_file(function, file);
    if (!*found.name.text && first_line == 0 && function.view->line_count)
        jp_luajit_add_text(&found.name, "<main chunk>");
    if (!*found.name.text)
        jp_luajit_name_by_variable(function, scope, &found.name);
    if (!*found.name.text)
        name_by_location(function, file, &found.name);
    found.id = jitprof_intern_function(found.name.text, file, first_line > 0 ? first_line : 1);
    cache_insert(&found);
    return found;
}

uint64_t jp_luajit_function_id(prototype function, const jp_luajit_scope *scope) {
    return entry_for(function, scope).id;
}

uint64_t jp_luajit_trace_id(const lua_trace *trace, const jp_luajit_scope *scope) {
    prototype function = prototype_at(trace->prototype);
    if (!function.view)
        return 0;
    jp_luajit_name name = {""};
    char file[LONGEST_PATH];
    read_file(function, file);
    jp_luajit_add_text(&name, trace->root ? "side trace " : "trace ");
    add_number(&name, trace->number);
    jp_luajit_add_text(&name, " of ");
    entry owner = entry_for(function, scope);
    jp_luajit_add_text(&name, owner.name.text);
    return jitprof_intern_function(name.text, file,
                                   jp_luajit_line_before(function, trace->start_pc + INSTRUCTION));
}

int jp_luajit_line_before(prototype function, uintptr_t pc) {
    const lua_prototype *view = function.view;
    if (!holds_pc(function, pc) || !view->lines || view->first_line < 0)
        return 0;
    /* The header, which is the first instruction, has no row. */
    size_t after = (pc - code_of(function)) / INSTRUCTION;
    size_t width = view->line_count < 1 << 8 ? 1 : view->line_count < 1 << 16 ? 2 : 4;
    uint32_t distance = 0;
    if (after >= 2 && !copy_from(view->lines + (after - 2) * width, &distance, width))
        return 0;
    return distance <= (uint32_t)view->line_count ? (int)((uint32_t)view->first_line + distance)
                                                  : 0;
}

static void name_nested(prototype function, entry *named, int depth) {
    named->key = key_of(function);
    cache_insert(named);
    for (uint32_t index = 1; index < function.view->instruction_count; index++) {
        lua_instruction instruction = instruction_at(code_of(function) + index * INSTRUCTION);
        if (instruction.op != OP_FNEW)
            continue;
        prototype child =
            prototype_at(word_at(function.view->constants - (instruction.d + 1u) * SLOT));
        if (child.view && depth < DEEPEST_NESTING) {
            *named = (entry){0};
            jp_luajit_name_by_definition(function, index, &named->name);
            name_nested(child, named, depth + 1);
        }
    }
}

void jp_luajit_name_chunk(prototype chunk) {
    if (chunk.view)
        name_nested(chunk, &(entry){0}, 0);
}
