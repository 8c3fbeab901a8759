/* V8 keeps the frame-pointer chain, but most builtins and bytecode handlers build a frame only on
 * their slow paths, and following the chain from one that has none would skip its caller. Code is
 * also entered in the middle, so its start proves nothing. What comes next does:
 *
 *     leave, pop rbp or mov rbp, [rbp]        there is a frame
 *     push rbp; mov rbp, rsp                  there is none yet
 *     ret, or a builtin's tail call           there is none
 *
 * Without a frame, the return address is whatever will be on top of the stack by then. V8 holds it
 * in a register while it adds or drops arguments.
 */
#include "runtimes/v8/frames.h"

#include <string.h>

#include "arch/x86_64/decode.h"
#include "base/abi_x86_64.h"
#include "os/os.h"

enum {
    MOST_INSTRUCTIONS = 600,
    MOST_FORKS = 8,
    MOST_JUMPS = 48,
    LONGEST_INSTRUCTION = 15,
    LONGEST_BASELINE_ENTRY = 32,
    WORD = 8,
    INT3 = 0xcc,
};

static const jp_rule CHAIN = {
    .kind = JP_RULE_OFFSET, .base = JP_RBP, .stack_offset = 16, .saved_fp = 16};

/* Where a value was when the search began: this many words above rsp, or one of these. */
enum { NOWHERE = -1, IN_REGISTER = -32 /* plus its number */ };
typedef int8_t origin;

enum { WORDS_BELOW = 32, WORDS_ABOVE = 96 };

typedef struct {
    size_t offset;
    int64_t risen; /* how many bytes rsp has */
    origin registers[JP_R15 + 1], words[WORDS_BELOW + WORDS_ABOVE];
    bool is_top_known; /* rsp may be lost, and yet what was pushed last be known */
    origin top;
} path;

static const int64_t LOST = INT32_MAX;

typedef struct {
    const jp_region *region;
    uintptr_t readable_page;
    path forks[MOST_FORKS];
    uint32_t jumps[MOST_JUMPS];
    size_t fork_count, jump_count;
    bool has_passed_call;
} search;

static bool is_readable(search *search, uintptr_t address) {
    if (address / JP_PAGE != search->readable_page && !jp_os_is_readable(address))
        return false;
    search->readable_page = address / JP_PAGE;
    return true;
}

static bool decode(search *search, size_t offset, jp_instruction *in) {
    uintptr_t start = search->region->start;
    size_t size = search->region->end - start;
    if (offset >= size || !is_readable(search, start + offset))
        return false;
    /* The decoder looks at the next instruction too. */
    size_t reach = offset + 2 * LONGEST_INSTRUCTION;
    uintptr_t last = start + (reach < size ? reach : size) - 1;
    if (last / JP_PAGE != search->readable_page && !jp_os_is_readable(last))
        last = (start + offset) | (JP_PAGE - 1);
    const uint8_t *code = (const uint8_t *)start + offset;
    if (!jp_decode_at(code, last + 1 - start - offset, 0, in))
        return false;
    in->next += offset;
    if (in->flow == JP_FLOW_JUMP || in->flow == JP_FLOW_BRANCH) {
        /* A direct jump ends in its distance, which the decoder gives only inside its window. */
        size_t length = in->next - offset;
        jp_cursor distance = {code + (length < 5 ? length - 1 : length - 4), code + length, false};
        in->target = in->next + jp_cursor_signed(&distance, length < 5 ? 1 : 4);
    }
    return true;
}

/* The word at this distance from rsp, or NULL if that one is not tracked. */
static origin *word_at(path *path, int64_t distance) {
    if (path->risen == LOST)
        return distance == 0 && path->is_top_known ? &path->top : NULL;
    int64_t index = (path->risen + distance) / WORD + WORDS_BELOW;
    bool is_tracked = index >= 0 && index < WORDS_BELOW + WORDS_ABOVE;
    return is_tracked && (path->risen + distance) % WORD == 0 ? &path->words[index] : NULL;
}

static origin load(path *path, int64_t distance) {
    origin *word = word_at(path, distance);
    return word ? *word : NOWHERE;
}

static void store(path *path, int64_t distance, origin value) {
    origin *word = word_at(path, distance);
    if (word)
        *word = value;
}

static jp_rule without_frame(path *path) {
    origin place = load(path, 0);
    if (place >= 0)
        return (jp_rule){
            .kind = JP_RULE_OFFSET, .base = JP_RSP, .stack_offset = (place + 1) * WORD};
    if (place == NOWHERE)
        return JP_NO_RULE;
    return (jp_rule){.kind = JP_RULE_IN_REGISTER, .base = (uint8_t)(place - IN_REGISTER)};
}

static bool copies(const jp_instruction *in, int destination, int source) {
    return in->operation == JP_OP_COPY && in->destination == destination && in->source == source;
}

static void raise_sp(path *path, int64_t bytes) {
    path->risen = path->risen == LOST || bytes == LOST ? LOST : path->risen + bytes;
    path->is_top_known = false;
}

/* The value that the instruction moves. The decoder does not describe `push [rsp + n]`. */
static origin value_moved(path *path, const jp_instruction *in, const uint8_t *code) {
    bool is_push = in->operation == JP_OP_PUSH;
    if (is_push && code[0] == 0xff && (code[1] == 0x34 || code[1] == 0x74) && code[2] == 0x24)
        return load(path, code[1] == 0x74 ? (int8_t)code[3] : 0);
    if (in->operation == JP_OP_POP)
        return load(path, 0);
    if (in->operation == JP_OP_LOAD && in->source == JP_RSP)
        return load(path, in->number);
    bool is_from_register =
        is_push || in->operation == JP_OP_STORE || (in->operation == JP_OP_COPY && in->number == 0);
    return is_from_register && in->source <= JP_R15 ? path->registers[in->source] : NOWHERE;
}

static void step(path *path, const jp_instruction *in, const uint8_t *code) {
    origin value = value_moved(path, in, code);
    for (int number = 0; number <= JP_R15; number++)
        if (in->writes >> number & 1)
            path->registers[number] = number == in->destination ? value : NOWHERE;
    if (in->operation == JP_OP_PUSH) {
        raise_sp(path, -WORD);
        path->is_top_known = true;
        store(path, 0, value);
    } else if (in->operation == JP_OP_POP) {
        raise_sp(path, WORD);
    } else if (in->operation == JP_OP_STORE && in->destination == JP_RSP) {
        store(path, in->number, value);
    } else if (in->flow != JP_FLOW_CALL && in->writes >> JP_RSP & 1) {
        raise_sp(path, copies(in, JP_RSP, JP_RSP) ? in->number : LOST);
    }
    path->offset = in->next;
}

static bool is_new_target(search *search, size_t target) {
    for (size_t i = 0; i < search->jump_count; i++)
        if (search->jumps[i] == target)
            return false;
    if (search->jump_count == MOST_JUMPS)
        return false;
    search->jumps[search->jump_count++] = (uint32_t)target;
    return true;
}

static bool read_int32(search *search, size_t offset, int32_t *value) {
    uintptr_t address = search->region->start + offset;
    size_t size = search->region->end - search->region->start;
    if (offset >= size || size - offset < sizeof *value || !is_readable(search, address) ||
        !is_readable(search, address + sizeof *value - 1))
        return false;
    memcpy(value, (const void *)address, sizeof *value);
    return true;
}

/* A switch starts with `lea r10, [rip + table]`. This makes its jump one to its first case, or a
 * trap if the table does not hold distances from itself. */
static void resolve_switch(search *search, size_t offset, jp_instruction *in) {
    enum { LEA_R10 = 0x158d4c, LEA_LENGTH = 7, FURTHEST = 15 };
    for (size_t at = offset - LEA_LENGTH; at != offset - FURTHEST - 1; at--) {
        int32_t opcode, table, first;
        if (!read_int32(search, at, &opcode) || (opcode & 0xffffff) != LEA_R10 ||
            !read_int32(search, at + 3, &table))
            continue;
        in->flow = JP_FLOW_TRAP;
        in->target = at + LEA_LENGTH + (size_t)table;
        if (in->source != JP_NO_REGISTER && read_int32(search, in->target, &first) && first < 0 &&
            (in->target += (size_t)first) < search->region->end - search->region->start)
            in->flow = JP_FLOW_JUMP;
        return;
    }
}

/* CEntry's only jump is to a `catch`, with that function's frame and no return address. */
static bool jumps_to_catch(const jp_region *region) {
    static const char name[] = "Builtin:CEntry";
    return region->annotations && strncmp(region->annotations->name, name, sizeof name - 1) == 0;
}

static bool is_tail_call(const search *search, const jp_instruction *in) {
    size_t size = search->region->end - search->region->start;
    return search->region->layer == JP_LAYER_BUILTINS &&
           (in->flow == JP_FLOW_COMPUTED || (in->flow == JP_FLOW_JUMP && in->target >= size)) &&
           !jumps_to_catch(search->region);
}

static bool starts_prologue(search *search, const jp_instruction *in) {
    jp_instruction next;
    return in->operation == JP_OP_PUSH && in->source == JP_RBP && decode(search, in->next, &next) &&
           copies(&next, JP_RBP, JP_RSP);
}

static bool ends_frame(const jp_instruction *in) {
    bool follows_chain = in->operation == JP_OP_LOAD && in->source == JP_RBP && in->number == 0;
    return in->operation == JP_OP_LEAVE || copies(in, JP_RSP, JP_RBP) ||
           (in->destination == JP_RBP && (in->operation == JP_OP_POP || follows_chain));
}

enum outcome { UNDECIDED, DEAD_END, HAS_FRAME, HAS_NO_FRAME, HAS_PUSHED_FP };

static enum outcome advance(search *search, path *path) {
    jp_instruction in;
    if (!decode(search, path->offset, &in))
        return DEAD_END;
    if (in.flow == JP_FLOW_COMPUTED)
        resolve_switch(search, path->offset, &in);
    if (ends_frame(&in))
        return HAS_FRAME;
    if (in.flow == JP_FLOW_RETURN || is_tail_call(search, &in) || starts_prologue(search, &in))
        return HAS_NO_FRAME;
    if (copies(&in, JP_RBP, JP_RSP))
        return HAS_PUSHED_FP;
    /* A builtin may call the write barrier without a frame. A function may not. */
    if (in.flow == JP_FLOW_CALL && search->region->layer != JP_LAYER_BUILTINS)
        return HAS_FRAME;
    search->has_passed_call |= in.flow == JP_FLOW_CALL;
    const uint8_t *code = (const uint8_t *)search->region->start + path->offset;
    if (code[0] == INT3 || jp_decode_ends_path(&in) || in.writes >> JP_RBP & 1)
        return DEAD_END;
    step(path, &in, code);
    if (in.flow == JP_FLOW_JUMP) {
        path->offset = in.target;
        return is_new_target(search, in.target) ? UNDECIDED : DEAD_END;
    }
    if (in.flow == JP_FLOW_BRANCH && search->fork_count < MOST_FORKS &&
        is_new_target(search, in.target)) {
        search->forks[search->fork_count] = *path;
        search->forks[search->fork_count++].offset = in.target;
    }
    return UNDECIDED;
}

static jp_rule look_ahead(search *search, size_t offset) {
    path path = {.offset = offset};
    for (int index = 0; index < WORDS_BELOW + WORDS_ABOVE; index++)
        path.words[index] = (origin)(index < WORDS_BELOW ? NOWHERE : index - WORDS_BELOW);
    for (int number = 0; number <= JP_R15; number++)
        path.registers[number] = (origin)(IN_REGISTER + number);
    for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
        enum outcome outcome = advance(search, &path);
        if (outcome == HAS_FRAME)
            return CHAIN;
        if (outcome == HAS_NO_FRAME)
            return without_frame(&path);
        if (outcome == HAS_PUSHED_FP)
            return count ? JP_NO_RULE
                         : (jp_rule){.kind = JP_RULE_OFFSET, .base = JP_RSP, .stack_offset = 16};
        if (outcome == DEAD_END && search->fork_count == 0)
            break;
        if (outcome == DEAD_END)
            path = search->forks[--search->fork_count];
    }
    /* A function lacks a frame only near its ends, and a builtin needs one to throw. It needs none
     * to abort, but then the process is ending. */
    return search->region->layer != JP_LAYER_BUILTINS || search->has_passed_call ? CHAIN
                                                                                 : JP_NO_RULE;
}

/* Sparkplug's code starts by calling a builtin, which builds its frame. */
static bool is_before_first_call(search *search, size_t offset) {
    jp_instruction in = {0};
    for (size_t at = 0; at < LONGEST_BASELINE_ENTRY && decode(search, at, &in); at = in.next)
        if (in.flow != JP_FLOW_NEXT || in.writes >> JP_RSP & 1)
            return in.flow == JP_FLOW_CALL && offset <= at;
    return false;
}

jp_rule jp_v8_find_rule(const jp_region *region, uintptr_t address, bool interrupted) {
    if (!interrupted && region->layer != JP_LAYER_BUILTINS)
        return CHAIN;
    search search = {.region = region, .has_passed_call = !interrupted};
    size_t offset = address - region->start + !interrupted;
    if (!is_readable(&search, address))
        return JP_NO_RULE;
    if (region->layer == JP_LAYER_ANNOUNCED && offset < LONGEST_BASELINE_ENTRY &&
        is_before_first_call(&search, offset))
        return (jp_rule){.kind = JP_RULE_OFFSET, .base = JP_RSP, .stack_offset = WORD};
    return look_ahead(&search, offset);
}

static bool needs_only_what_is_ahead(const jp_region *region, uintptr_t address) {
    return region->layer != JP_LAYER_BUILTINS && address - region->start >= LONGEST_BASELINE_ENTRY;
}

bool jp_v8_rules_agree(const jp_region *a, const jp_region *b, uintptr_t address) {
    return needs_only_what_is_ahead(a, address) && needs_only_what_is_ahead(b, address);
}
