/* A function is "KIND:TIERname file:line:column", as in "JS:*add sum.js:3:13". */
#include "runtimes/v8/code_names.h"

#include <stdlib.h>
#include <string.h>

#include "base/platform.h"

static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const char *after_kind_of_function(const char *text) {
    static const char *const kinds[] = {
        "JS:", "Script:", "Eval:", "Function:", "LazyCompile:", "InterpretedFunction:"};
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < JP_COUNT(kinds); i++)
        rest = after(kinds[i], text);
    return rest;
}

static bool rewrites_stack(const char *builtin) {
    static const char *const families[] = {
        "DeoptimizationEntry",
        "NotifyDeoptimized",
        "ContinueTo",
        "BaselineOutOfLinePrologueDeopt",
        "InterpreterOnStackReplacement_ToBaseline",
        "RestartFrameTrampoline",
        "WasmFX",
        "WasmSuspend",
        "WasmResume",
        "WasmReject",
    };
    for (size_t i = 0; builtin && i < JP_COUNT(families); i++)
        if (after(families[i], builtin))
            return true;
    return false;
}

bool jp_v8_is_own_name(const char *text) {
    return after("Builtin:DeoptimizationEntry", text) || after("BytecodeHandler:", text) ||
           after("JS:~", text) || after("LazyCompile:~", text) || after("LazyCompile:*", text);
}

/* ~ is Ignition, ^ Sparkplug, + Maglev and * TurboFan. An o before it marks code that is entered in
 * mid-loop, and a ' after it code for one closure. */
static const char *after_tier(const char *text) {
    const char *mark = text + (text[0] == 'o');
    return *mark && strchr("~^+*", *mark) ? mark + 1 + (mark[1] == '\'') : text;
}

/* Cuts ":123" off the end. */
static bool cut_number(char *text, int *number) {
    char *colon = strrchr(text, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || digits > 9 || colon[1 + digits])
        return false;
    *number = atoi(colon + 1);
    *colon = '\0';
    return true;
}

/* Both a name and a file may hold spaces, but few names other than an accessor's do. */
static void split_off_place(jp_v8_label *label) {
    char *space = strchr(label->name, ' ');
    if (space && (after("get ", label->name) || after("set ", label->name)) && space[1] != '/' &&
        strchr(space + 1, ' '))
        space = strchr(space + 1, ' ');
    if (!space || !cut_number(space, &label->first_line))
        return;
    int last = label->first_line;
    if (cut_number(space, &label->first_line))
        label->first_column = last;
    strcpy(label->file, space + 1);
    *space = '\0';
}

bool jp_v8_read_name(const char *text, jp_v8_label *label) {
    const char *function = after_kind_of_function(text);
    label->is_builtin = after("Builtin:", text) || after("BytecodeHandler:", text);
    label->is_plumbing = label->is_builtin || after("Stub:", text) || after("Handler:", text);
    label->is_interpreted = function && *function == '~';
    label->is_shared_interpreter = strcmp(text, "Builtin:InterpreterEntryTrampoline") == 0;
    label->has_false_lines = function && *function == '^';
    label->rewrites_stack = rewrites_stack(after("Builtin:", text));
    label->first_line = label->first_column = 0;
    label->file[0] = '\0';
    strcpy(label->name, function ? after_tier(function) : text);
    if (!function)
        return label->is_plumbing || after("RegExp", text);
    split_off_place(label);
    if (!label->name[0]) /* not by its kind, which for a script changes with the tier */
        strcpy(label->name, "(anonymous)");
    return true;
}
