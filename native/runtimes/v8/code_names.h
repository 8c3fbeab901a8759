/* What V8's name for a piece of code says. Not for handlers. */
#ifndef JP_V8_CODE_NAMES_H
#define JP_V8_CODE_NAMES_H

#include "runtimes/perf_files/code_record.h"

typedef struct {
    char name[JP_LONGEST_NAME], file[JP_LONGEST_NAME]; /* the same in every tier */
    int first_line, first_column;
    bool is_builtin, is_plumbing, is_interpreted;
    bool is_shared_interpreter; /* it runs a function that has no copy of the interpreter's entry */
    bool has_false_lines;       /* Sparkplug's are by offsets in the bytecode */
    bool rewrites_stack; /* so that neither its code nor the frame pointer leads to its caller */
} jp_v8_label;

/* Whether only V8 would have chosen this name. */
bool jp_v8_is_own_name(const char *text);

/* Fills in the label. False if the text is in none of V8's forms. */
bool jp_v8_read_name(const char *text, jp_v8_label *label);

#endif
