/* Checks the reader of Windows' unwind tables at every instruction of a DLL that can be reached
 * from the start of an entry or by a direct call, in two ways:
 *
 *   - RtlVirtualUnwind must recover the same registers from the same stack;
 *   - from one instruction to the next, the frame must change by just what the first one does.
 *
 * It prints its counts as JSON, and the first disagreements on stderr. */
#include <windows.h>

#include "arch/x86_64/decode.h"
#include "arch/x86_64/encoding.h"
#include "binary/pe.h"
#include "registry/pe/image_region.h"
#include "require.h"

enum { WORD_BYTES = 8, STACK_WORDS = 1 << 20, MOST_TOLD = 10, GENERAL_REGISTERS = 16 };

static jp_region library;
static const uint8_t *base, *code;
static size_t code_size;
static uintptr_t stack[STACK_WORDS];
static struct {
    int compared, in_prologues, in_epilogues, chained, steps, in_leaves, without_rows;
    int unlike_system, unlike_code;
} counts;

static void disagree(int *count, size_t offset, const char *what) {
    if ((*count)++ < MOST_TOLD)
        fprintf(stderr, "%#x: %s\n", (unsigned)(code + offset - base), what);
}

static bool row_at(size_t offset, bool interrupted, jp_cfi_row *copy) {
    static jp_rule_scratch scratch;
    const jp_table_format *format = library.library.format;
    uintptr_t address = (uintptr_t)code + offset;
    jp_fde fde;
    const jp_cfi_row *row = format->find_fde(&library, address, &fde) && !fde.is_signal_frame
                                ? format->find_row(&library, &fde, address, interrupted, &scratch)
                                : NULL;
    if (row)
        *copy = *row;
    return row != NULL;
}

static bool frees_frame(const jp_instruction *in) {
    return in->operation == JP_OP_COPY && in->destination == JP_RSP;
}

/* Wine knows only the epilogues that end in a plain return. Nor does it look for one in what the
 * entry calls its prologue, where MSVC may put an early exit all the same. */
static bool is_missed_epilogue(size_t offset, bool is_in_prologue) {
    jp_instruction in = {.next = offset};
    do
        offset = in.next;
    while (jp_decode_at(code, code_size, offset, &in) &&
           (in.operation == JP_OP_POP || frees_frame(&in)));
    return in.flow == JP_FLOW_RETURN ? is_in_prologue || code[offset] == 0xf2
                                     : in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_UNRELOCATED ||
                                           jp_decode_ends_path(&in);
}

static void compare(size_t offset, const jp_instruction *in, const jp_cfi_row *row) {
    DWORD64 address = (uintptr_t)code + offset, image, frame;
    RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(address, &image, NULL);
    if (!entry)
        return;
    const uint8_t *information = base + entry->UnwindData;
    bool is_in_prologue = address - image - entry->BeginAddress < information[1];
    /* In the epilogue's first step the system reads rsp, which real code keeps in line with rbp. */
    if (is_missed_epilogue(offset, is_in_prologue) ||
        (frees_frame(in) && in->source != row->cfa.number))
        return;
    CONTEXT context = {.Rip = address};
    DWORD64 *theirs = &context.Rax;
    uintptr_t before[JP_REGISTER_COUNT];
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        before[jp_encoding_dwarf_number(number)] = theirs[number] =
            (uintptr_t)&stack[1024 + 16 * number];
    uintptr_t cfa = before[row->cfa.number] + row->cfa_offset;
    if (cfa > (uintptr_t)&stack[STACK_WORDS / 2])
        return;
    RtlVirtualUnwind(0, image, address, entry, &context, &(void *){0}, &frame, NULL);

    bool is_same = context.Rsp == cfa && context.Rip == ((uintptr_t *)cfa)[-1];
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
        unsigned ours = jp_encoding_dwarf_number(number);
        const jp_cfi_column *column = &row->columns[ours];
        /* By then, what was saved by a move is both in its register and still on the stack. */
        if (!(JP_CALLEE_SAVED >> ours & 1) || (frees_frame(in) && theirs[number] == before[ours]))
            continue;
        is_same &= theirs[number] == (column->location == JP_CFI_AT_OFFSET
                                          ? *(uintptr_t *)(cfa + column->number)
                                          : before[ours]);
    }
    if (!is_same)
        disagree(&counts.unlike_system, offset, "the system recovers other registers");
    counts.compared++;
    counts.in_prologues += is_in_prologue;
    counts.in_epilogues += in->operation == JP_OP_POP;
    counts.chained += information[0] >> 3 == UNW_FLAG_CHAININFO;
}

static bool find_growth(const jp_instruction *in, int64_t *growth) {
    *growth = in->operation == JP_OP_PUSH  ? WORD_BYTES
              : in->operation == JP_OP_POP ? -WORD_BYTES
              : frees_frame(in)            ? -in->number
                                           : 0;
    return frees_frame(in) ? in->source == JP_RSP : *growth || !(in->writes >> JP_RSP & 1);
}

static void check_step(size_t offset, const jp_instruction *in, const jp_cfi_row *row, size_t to) {
    jp_cfi_row next;
    int64_t growth;
    if (to >= code_size || !find_growth(in, &growth) || !row_at(to, true, &next) ||
        row->cfa.number != JP_RSP || next.cfa.number != JP_RSP)
        return;
    counts.steps++;
    if (next.cfa_offset != row->cfa_offset + (uint64_t)growth)
        disagree(&counts.unlike_code, offset, "the frame does not change as the instruction does");
}

static void check(size_t offset, const jp_instruction *in) {
    jp_cfi_row row;
    if (!row_at(offset, true, &row)) {
        counts.without_rows++;
        return;
    }
    counts.in_leaves += !RtlLookupFunctionEntry((uintptr_t)code + offset, &(DWORD64){0}, NULL);
    compare(offset, in, &row);
    if (in->flow == JP_FLOW_NEXT || in->flow == JP_FLOW_BRANCH)
        check_step(offset, in, &row, in->next);
    if (in->flow == JP_FLOW_JUMP || in->flow == JP_FLOW_BRANCH)
        check_step(offset, in, &row, in->target);
    if (in->flow == JP_FLOW_RETURN && row.cfa_offset != WORD_BYTES)
        disagree(&counts.unlike_code, offset, "a return has a frame");
    if (in->flow == JP_FLOW_CALL && row_at(in->next - 1, false, &row))
        compare(offset, in, &row);
}

static void check_all_reached(jp_cursor table) {
    bool *is_seen = calloc(code_size, sizeof *is_seen);
    size_t *waiting = malloc(code_size * sizeof *waiting), count = 0;
    REQUIRE(is_seen && waiting);
    for (const RUNTIME_FUNCTION *each = (const void *)table.at;
         each < (RUNTIME_FUNCTION *)table.end; each++)
        waiting[count++] = (size_t)(base + each->BeginAddress - code);
    while (count) {
        jp_instruction in = {.next = waiting[--count]};
        for (size_t at; (at = in.next) < code_size && !is_seen[at] &&
                        jp_decode_at(code, code_size, at, &in) && in.flow != JP_FLOW_TRAP;) {
            is_seen[at] = true;
            check(at, &in);
            if (in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_BRANCH || code[at] == 0xe8)
                waiting[count++] = in.target;
            /* What follows a call that never returns may be another function. */
            bool is_last =
                in.flow == JP_FLOW_CALL &&
                RtlLookupFunctionEntry((uintptr_t)code + at, &(DWORD64){0}, NULL) !=
                    RtlLookupFunctionEntry((uintptr_t)code + in.next + 1, &(DWORD64){0}, NULL);
            if (is_last || in.flow == JP_FLOW_JUMP || jp_decode_ends_path(&in))
                break;
        }
    }
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    base = (const uint8_t *)LoadLibraryExA(arguments[1], NULL, DONT_RESOLVE_DLL_REFERENCES);
    REQUIRE(base);
    const IMAGE_SECTION_HEADER *text =
        IMAGE_FIRST_SECTION((const IMAGE_NT_HEADERS64 *)jp_pe_headers(base));
    REQUIRE(text->Characteristics & IMAGE_SCN_MEM_EXECUTE);
    code = base + text->VirtualAddress, code_size = text->Misc.VirtualSize;
    library = (jp_region){.start = (uintptr_t)code, .end = (uintptr_t)code + code_size};
    jp_pe_attach(&library, base);
    for (size_t i = 0; i < STACK_WORDS; i++) /* each word is another address in the stack */
        stack[i] = (uintptr_t)&stack[i / 2] + i % 2;
    check_all_reached(jp_pe_directory(base, JP_PE_FUNCTIONS));
    printf("{\"compared\": %d, \"in_prologues\": %d, \"in_epilogues\": %d, \"chained\": %d, "
           "\"steps\": %d, \"in_leaves\": %d, \"without_rows\": %d, "
           "\"unlike_system\": %d, \"unlike_code\": %d}\n",
           counts.compared, counts.in_prologues, counts.in_epilogues, counts.chained, counts.steps,
           counts.in_leaves, counts.without_rows, counts.unlike_system, counts.unlike_code);
}
