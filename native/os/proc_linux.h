/* Linux's files about this process. Not for handlers. */
#ifndef JP_OS_PROC_LINUX_H
#define JP_OS_PROC_LINUX_H

#include <string.h>

#include "os/os.h"

/* Writes the start of a thread's file as terminated text, which is empty on failure. */
bool jp_os_read_about_thread(uint32_t thread, const char *topic, char *text, size_t capacity);

/* Between these two, the worker's jp_os_copy keeps its pipe open. */
void jp_os_copy_begin(void);
void jp_os_copy_end(void);

/* The text after a label such as "\nSigBlk:", which is empty if there is no such label. */
static inline const char *jp_proc_field(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : "";
}

#endif
