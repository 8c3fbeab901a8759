#include "clocks/thread_slots_linux.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/os.h"

enum { MOST_SLOTS = 1 << 16, REUSE_TRIES = 4 };

static struct {
    _Atomic pid_t writer;  /* the process that holds the lock, or 0 */
    _Atomic pid_t process; /* whose ids `owners` has; no other process may reuse a slot */
    _Atomic uint32_t owners[MOST_SLOTS]; /* each slot's thread */
    jp_thread_slot *slots[MOST_SLOTS];
    _Atomic size_t count; /* raising it publishes a slot */
    size_t next_to_try;   /* for reuse */
} table;

static JP_THREAD_LOCAL struct {
    jp_thread_slot *slot;
    size_t index;
} own;

/* Threads take this lock as they start, and another library's fork handler may wait for one. So a
 * fork does not hold it, and a child takes it over from its parent. */
static void lock(void) {
    for (pid_t process = getpid(); atomic_exchange(&table.writer, process) == process;)
        jp_os_yield();
}

/* These three give MOST_SLOTS if there is none. */
static size_t index_of(uint32_t thread) {
    size_t count = atomic_load(&table.count), index = 0;
    while (index < count &&
           atomic_load_explicit(&table.owners[index], memory_order_relaxed) != thread)
        index++;
    return index < count ? index : MOST_SLOTS;
}

/* A thread may take a signal on its stack to the very end, so only the kernel knows when it is
 * free. Trying a few slots each time keeps their number in proportion to the living threads. */
static size_t index_of_ended(enum jp_signal_stack_size size) {
    size_t count = atomic_load(&table.count);
    pid_t process = atomic_load(&table.writer);
    for (size_t tries = 0; tries < count && tries < REUSE_TRIES; tries++) {
        size_t index = table.next_to_try++ % count;
        if (table.slots[index]->stack_size == size && process == atomic_load(&table.process) &&
            syscall(SYS_tgkill, process, atomic_load(&table.owners[index]), 0) && errno == ESRCH)
            return index;
    }
    return MOST_SLOTS;
}

static size_t index_of_new(enum jp_signal_stack_size size) {
    enum { GUARD_INSTALL = 102 }; /* Linux 6.13's advice, which costs no second mapping */
    size_t index = atomic_load(&table.count), page = (size_t)getpagesize();
    size_t below = page + size;
    char *pages = index < MOST_SLOTS ? jp_pages_map(below + page) : NULL;
    if (!pages)
        return MOST_SLOTS;
    madvise(pages, page, GUARD_INSTALL);
    table.slots[index] = (jp_thread_slot *)(pages + below);
    table.slots[index]->stack_size = size;
    atomic_store(&table.count, index + 1);
    return index;
}

jp_thread_slot *jp_thread_slot_for(uint32_t thread, enum jp_signal_stack_size size) {
    lock();
    size_t index = index_of(thread);
    if (index == MOST_SLOTS && ((index = index_of_ended(size)) < MOST_SLOTS ||
                                (index = index_of_new(size)) < MOST_SLOTS)) {
        jp_thread_slot *slot = table.slots[index];
        atomic_store(&slot->has_room, false);
        atomic_store(&slot->call_guard, 0);
        atomic_store(&slot->waits_unguarded, false);
        atomic_store(&table.owners[index], thread);
    }
    atomic_store(&table.writer, 0);
    return jp_thread_slot_at(index);
}

jp_thread_slot *jp_thread_slot_current(void) {
    if (!own.slot) {
        own.index = index_of(jp_os_thread_id());
        own.slot = jp_thread_slot_at(own.index);
    }
    return own.slot;
}

jp_thread_slot *jp_thread_slot_at(size_t index) {
    return index < atomic_load(&table.count) ? table.slots[index] : NULL;
}

/* The child's one thread keeps its signal stack under its new id. */
static void keep_only_own_slot(void) {
    for (size_t index = 0; jp_thread_slot_at(index); index++) {
        atomic_store(&table.slots[index]->polled_id, 0);
        atomic_store(&table.slots[index]->call_guard, 0);
    }
    if (own.slot)
        atomic_store(&table.owners[own.index], jp_os_thread_id());
    atomic_store(&table.process, getpid());
}

JP_AT_LOAD(prepare_slots_for_forks) {
    atomic_store(&table.process, getpid());
}

JP_CALL_ON_FORK(keep_only_own_slot);
