#include "live/sections.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/errors.h"
#include "base/records.h"
#include "os/fork.h"
#include "os/os.h"

enum { LONGEST_TEXT = 1 << 20, HAS_ANSWERED = 1 };

/* Under JP_LOCK_SECTIONS, which no callback runs under. */
struct jitprof_section {
    jitprof_section *next;
    jitprof_section_callback callback; /* NULL if a thread gives the text */
    void *data;
    char *text;
    uint32_t begun, answered; /* the last requests */
    bool is_running;
    char name[];
};

static struct {
    jitprof_section *first; /* under JP_LOCK_SECTIONS */
    /* The last request, and the last that a safe point has taken up. They order nothing. */
    _Atomic uint32_t asked, served;
} sections;

jitprof_section *jp_section_add(const char *name, jitprof_section_callback callback, void *data) {
    jitprof_section *section = calloc(1, sizeof *section + strlen(name) + 1);
    if (!section) {
        jp_fail("out of memory");
        return NULL;
    }
    strcpy(section->name, name);
    section->callback = callback;
    section->data = data;
    jp_os_lock(JP_LOCK_SECTIONS);
    section->begun = section->answered = atomic_load(&sections.asked);
    jitprof_section **last = &sections.first;
    while (*last)
        last = &(*last)->next;
    *last = section;
    jp_os_unlock(JP_LOCK_SECTIONS);
    return section;
}

jitprof_section *jitprof_add_section(const char *name, jitprof_section_callback callback,
                                     void *data) {
    if (name && *name && callback)
        return jp_section_add(name, callback, data);
    jp_fail("a section needs a name and a callback");
    return NULL;
}

void jitprof_remove_section(jitprof_section *section) {
    if (!section)
        return;
    jp_os_lock(JP_LOCK_SECTIONS);
    while (section->is_running) {
        jp_os_unlock(JP_LOCK_SECTIONS);
        jp_os_yield();
        jp_os_lock(JP_LOCK_SECTIONS);
    }
    jitprof_section **link = &sections.first;
    while (*link != section)
        link = &(*link)->next;
    *link = section->next;
    jp_os_unlock(JP_LOCK_SECTIONS);
    free(section->text);
    free(section);
}

void jp_section_give(jitprof_section *section, uint32_t request, const char *text) {
    char *copy = text ? jp_text_new("%.*s", LONGEST_TEXT, text) : NULL;
    jp_os_lock(JP_LOCK_SECTIONS);
    free(section->text);
    section->text = copy;
    section->answered = request;
    section->is_running = false;
    jp_os_unlock(JP_LOCK_SECTIONS);
}

static jitprof_section *claim_next(uint32_t request) {
    jp_os_lock(JP_LOCK_SECTIONS);
    jitprof_section *each = sections.first;
    while (each && (!each->callback || each->is_running || each->begun == request))
        each = each->next;
    if (each) {
        each->begun = request;
        each->is_running = true;
    }
    jp_os_unlock(JP_LOCK_SECTIONS);
    return each;
}

void jitprof_safe_point(void) {
    uint32_t request = atomic_load_explicit(&sections.asked, memory_order_relaxed);
    if (request == atomic_load_explicit(&sections.served, memory_order_relaxed))
        return;
    atomic_store(&sections.served, request);
    for (jitprof_section *each; (each = claim_next(request));)
        jp_section_give(each, request, each->callback(each->data));
}

uint32_t jp_sections_await(uint32_t last) {
    while (atomic_load(&sections.asked) == last)
        jp_os_await_change(&sections.asked, last, 0);
    return atomic_load(&sections.asked);
}

uint32_t jp_sections_ask(void) {
    uint32_t request = atomic_fetch_add(&sections.asked, 1) + 1;
    jp_os_wake_waiters(&sections.asked);
    return request;
}

bool jp_sections_write(uint32_t request, jp_buffer *out) {
    bool is_complete = true;
    jp_os_lock(JP_LOCK_SECTIONS);
    for (const jitprof_section *each = sections.first; each; each = each->next) {
        bool has_answered = each->answered >= request;
        size_t begun = jp_record_begin(out, JP_TAG_SECTION);
        jp_buffer_add_number(out, has_answered ? HAS_ANSWERED : 0, 4);
        jp_buffer_add_text(out, each->name);
        jp_buffer_add_text(out, has_answered ? each->text : NULL);
        jp_record_end(out, begun);
        is_complete &= has_answered;
    }
    jp_os_unlock(JP_LOCK_SECTIONS);
    return is_complete;
}

/* The threads that were running them are not in the child. */
static void abandon_callbacks(void) {
    for (jitprof_section *each = sections.first; each; each = each->next)
        each->is_running = false;
}

JP_CALL_ON_FORK(abandon_callbacks);
