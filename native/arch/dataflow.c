#include "arch/dataflow.h"

#include <stdlib.h>

bool jp_dataflow_reach(jp_dataflow *dataflow, size_t offset, const jp_machine *machine) {
    if (offset >= dataflow->size)
        return false;
    const jp_machine *known = jp_dataflow_state(dataflow, offset);
    jp_machine joined = known ? *known : *machine;
    if (known && !jp_machine_join(&joined, machine))
        return false;
    /* Most instructions change nothing that is tracked, so they share the newest state. */
    jp_buffer *states = &dataflow->states;
    if (!states->size ||
        memcmp(states->bytes + states->size - sizeof joined, &joined, sizeof joined))
        JP_BUFFER_PUSH(states, joined);
    if (states->failed)
        return false;
    dataflow->state_at[offset / JP_CODE_UNIT] = (uint32_t)JP_BUFFER_COUNT(jp_machine, states);
    jp_worklist_push(&dataflow->changed, offset);
    return true;
}

void jp_dataflow_restart(jp_dataflow *dataflow) {
    memset(dataflow->state_at, 0, dataflow->size / JP_CODE_UNIT * sizeof *dataflow->state_at);
    dataflow->states.size = 0;
    jp_machine entry;
    jp_machine_enter(&entry);
    jp_dataflow_reach(dataflow, 0, &entry);
}

bool jp_dataflow_run(const jp_dataflow *dataflow, size_t offset, jp_instruction *in,
                     jp_machine *after) {
    if (!jp_dataflow_decode(dataflow, offset, in))
        return false;
    *after = *jp_dataflow_state(dataflow, offset);
    jp_machine_step(after, in);
    return true;
}

bool jp_dataflow_states_agree(const jp_machine *a, const jp_machine *b) {
    jp_machine joined = *a;
    jp_machine_join(&joined, b);
    jp_rule rule = jp_machine_rule_now(&joined);
    return rule.kind != JP_RULE_NONE && JP_STABLE_BASES >> rule.base & 1;
}

size_t jp_dataflow_dispatch_for(jp_dataflow *dataflow, const jp_machine *machine) {
    for (size_t i = 0; i < dataflow->dispatch_count; i++)
        if (jp_dataflow_states_agree(&dataflow->dispatches[i], machine))
            return i;
    if (dataflow->dispatch_count < JP_MOST_DISPATCHES)
        dataflow->dispatches[dataflow->dispatch_count++] = *machine;
    return dataflow->dispatch_count - 1;
}

enum jp_verdict jp_dataflow_try_dispatches(const jp_dataflow *dataflow, size_t offset,
                                           const jp_machine *except, const jp_machine **best) {
    enum jp_verdict best_verdict = JP_REFUTED;
    *best = NULL;
    for (size_t i = 0; i < dataflow->dispatch_count; i++) {
        const jp_machine *dispatch = &dataflow->dispatches[i];
        if (except && jp_dataflow_states_agree(dispatch, except))
            continue;
        enum jp_verdict verdict = jp_trial_run(dataflow, offset, dispatch, JP_GUESS_CASE);
        if (verdict >= best_verdict)
            *best = verdict > best_verdict ? dispatch : NULL;
        if (verdict > best_verdict)
            best_verdict = verdict;
    }
    return best_verdict;
}

static void check_returns(jp_dataflow *dataflow) {
    for (size_t offset = 0; offset < dataflow->size; offset += JP_CODE_UNIT) {
        const jp_machine *machine = jp_dataflow_state(dataflow, offset);
        jp_instruction in;
        int32_t growth;
        if (machine && jp_dataflow_decode(dataflow, offset, &in) && in.flow == JP_FLOW_RETURN &&
            jp_machine_growth(machine, &growth)) {
            dataflow->returns |= growth == 0;
            dataflow->has_bad_return |= growth != 0;
        }
    }
}

bool jp_dataflow_solve(jp_dataflow *dataflow, const uint8_t *code, size_t size) {
    *dataflow = (jp_dataflow){.code = code,
                              .size = size - size % JP_CODE_UNIT,
                              .state_at = calloc(size / JP_CODE_UNIT + 1, sizeof(uint32_t))};
    if (!dataflow->state_at || !jp_dataflow_follow_edges(dataflow))
        return false;
    check_returns(dataflow);
    return !dataflow->states.failed && !dataflow->changed.failed;
}

void jp_dataflow_free(jp_dataflow *dataflow) {
    free(dataflow->state_at);
    jp_buffer_free(&dataflow->states);
    jp_buffer_free(&dataflow->changed);
}

static bool starts_row(const jp_rule *rules, size_t i) {
    return i == 0 || memcmp(&rules[i - 1], &rules[i], sizeof *rules) != 0;
}

size_t jp_rows_from_rules(const jp_rule *rules, size_t size, jp_row **rows) {
    size_t rule_count = size >= JP_CODE_UNIT ? size / JP_CODE_UNIT : 1, count = 0;
    for (size_t i = 0; i < rule_count; i++)
        count += starts_row(rules, i);
    jp_row *row = *rows = malloc(count * sizeof **rows);
    for (size_t i = 0; row && i < rule_count; i++)
        if (starts_row(rules, i))
            *row++ = (jp_row){(uint32_t)(i * JP_CODE_UNIT), rules[i]};
    return *rows ? count : 0;
}
