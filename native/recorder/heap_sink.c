/* The keeper is the sink that stays in memory, and knows what holds memory now. Allocations are
 * tracked for as long as there is one. */
#include <errno.h>
#include <stdlib.h>

#include "api/binding.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/worker.h"

/* Under JP_LOCK_CONTROL. */
static jp_sink *keeper;
static uint32_t users;

static int start(void) {
    jp_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return ENOMEM;
    sink->options = JP_WITH_MEMORY | JP_IS_KEEPER;
    int error = jp_worker_add(sink);
    if (error)
        jp_sink_free(sink);
    else
        keeper = sink;
    return error;
}

int jp_heap_sink_start(enum jp_heap_sink_user user) {
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = keeper ? 0 : start();
    users |= error ? 0 : user;
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

void jp_heap_sink_stop(enum jp_heap_sink_user user) {
    jp_os_lock(JP_LOCK_CONTROL);
    users &= ~(uint32_t)user;
    if (keeper && !users) {
        jp_worker_remove(keeper);
        jp_sink_free(keeper);
        keeper = NULL;
    }
    jp_os_unlock(JP_LOCK_CONTROL);
}

static void forget_parent(void) {
    keeper = NULL;
    users = 0;
}

JP_CALL_ON_FORK(forget_parent);
