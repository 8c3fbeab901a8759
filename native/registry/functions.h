/* The names of virtual functions and of states. They are never freed. Not for handlers. */
#ifndef JP_REGISTRY_FUNCTIONS_H
#define JP_REGISTRY_FUNCTIONS_H

#include "base/buffer.h"
#include "include/jitprof.h"

typedef struct {
    const char *name, *file; /* `file` may be NULL */
    int line;
} jp_function;

/* As jitprof_define_function. If the function was sampled before it had a name, its record is
 * given to `write_late`. */
typedef void (*jp_record_writer)(uint16_t tag, const uint8_t *payload, size_t size);
int jp_function_define(uint64_t id, jp_function function, jp_record_writer write_late);

/* False if the id has no name. */
bool jp_function_find(uint64_t id, jp_function *out);

/* What recordings call the function or the state. */
uint64_t jp_function_code(uint64_t id);
uint64_t jp_state_code(jitprof_state state);

/* Adds the function's record. If it has no name yet, the running recording gets it when it has. */
void jp_function_write(uint64_t id, jp_buffer *out);

/* "unknown" for a number that is no state. */
const char *jp_state_name(jitprof_state state);

#endif
