#include "clocks/signal_stacks_linux.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "os/fork.h"
#include "os/mappings_linux.h"
#include "os/os.h"
#include "os/other_threads_linux.h"
#include "os/signals_linux.h"
#include "patch/interpose_linux.h"
#include "sampling/long_sleep.h"

/* A signal's frame and our handler's. */
#ifdef JP_ON_X86_64
enum { ROOM_FOR_SIGNAL = 4096 };
#else
enum { ROOM_FOR_SIGNAL = 8192 };
#endif

enum {
    /* An alternate stack must hold the program's signal, its handler's work, and ours on top. */
    SMALLEST_STACK = 4 * ROOM_FOR_SIGNAL,
    SUBSTITUTE_SIZE = 2 * SMALLEST_STACK,
    LARGEST_SMALL_STACK = 256 << 10,
};

static _Atomic bool is_open; /* orders nothing */

JP_ZERO_ON_FORK(is_open);

static _Atomic enum jp_interposed outcome = JP_INTERPOSED_SO_FAR; /* set under JP_LOCK_CONTROL */
static _Atomic uint32_t start_count;

/* What the program has set, while one of ours stands in for it, and the start of ours. */
static JP_THREAD_LOCAL stack_t programs_stack;
static JP_THREAD_LOCAL void *stand_in;

/* Coroutine libraries make a stack by running a handler on it, and use it long afterwards. So each
 * small stack of the program's has a substitute of its own, by address. None is ever freed. */
static struct {
    _Atomic(void *) original; /* claims the entry, and orders nothing */
    void *start;
} substitutes[4096];

static int set_stack(const stack_t *wanted, stack_t *old) {
    return (int)syscall(SYS_sigaltstack, wanted, old);
}

static bool is_too_small(const stack_t *stack) {
    return stack->ss_flags & SS_DISABLE || stack->ss_size < SMALLEST_STACK;
}

/* NULL if there is no room for another. */
static void *substitute_for(void *original) {
    size_t first = jp_mix((uintptr_t)original);
    for (size_t i = 0; i < JP_COUNT(substitutes); i++) {
        __typeof__(*substitutes) *entry = &substitutes[(first + i) % JP_COUNT(substitutes)];
        void *holder = NULL;
        if (atomic_compare_exchange_strong(&entry->original, &holder, original)) {
            void *start = mmap(NULL, SUBSTITUTE_SIZE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            return entry->start = start == MAP_FAILED ? NULL : start;
        }
        if (holder == original)
            return entry->start;
    }
    return NULL;
}

static void stand_in_if_needed(enum jp_signal_stack_size size) {
    stack_t now;
    jp_thread_slot *slot = jp_thread_slot_current();
    if (!slot &&
        !(jp_thread_slot_for(jp_os_thread_id(), size) && (slot = jp_thread_slot_current())))
        return;
    stack_t ours = jp_thread_slot_stack(slot);
    atomic_store(&slot->has_room, true);
    if (set_stack(NULL, &now) != 0 || !is_too_small(&now))
        return;
    if (!(now.ss_flags & SS_DISABLE) && now.ss_size >= ROOM_FOR_SIGNAL)
        ours = (stack_t){.ss_sp = substitute_for(now.ss_sp), .ss_size = SUBSTITUTE_SIZE};
    if (ours.ss_sp && set_stack(&ours, NULL) == 0) {
        programs_stack = now;
        stand_in = ours.ss_sp;
    }
}

static int hooked_sigaltstack(const stack_t *wanted, stack_t *old) {
    jp_signal_set mask = jp_signal_mask(SIG_BLOCK, ~(jp_signal_set)0);
    int result = set_stack(wanted, old), saved_errno = errno;
    if (result == 0 && old && stand_in && old->ss_sp == stand_in) {
        int running_on_it = programs_stack.ss_size ? old->ss_flags & SS_ONSTACK : 0;
        *old = programs_stack;
        old->ss_flags |= running_on_it;
    }
    if (result == 0 && wanted)
        stand_in_if_needed(JP_LARGE_SIGNAL_STACK);
    jp_signal_mask(SIG_SETMASK, mask);
    errno = saved_errno;
    return result;
}

typedef struct {
    void *(*run)(void *);
    void *argument;
    enum jp_signal_stack_size size;
} thread_start;

/* The arguments of threads that have yet to run. To allocate them would take a lock, which a fork
 * holds while other libraries' fork handlers start threads. Clearing `is_taken` hands one back. */
static struct pending_start {
    thread_start start;
    _Atomic bool is_taken;
} pending[1024];

static struct pending_start *take_pending(void) {
    for (size_t i = 0; i < JP_COUNT(pending); i++)
        if (!atomic_load(&pending[i].is_taken) && !atomic_exchange(&pending[i].is_taken, true))
            return &pending[i];
    return NULL;
}

JP_NOINLINE static thread_start prepare_thread(struct pending_start *given) {
    thread_start start = given->start;
    atomic_store(&given->is_taken, false);
    stand_in_if_needed(start.size);
    atomic_fetch_add(&start_count, 1);
    jp_long_sleep_interrupt();
    errno = 0;
    return start;
}

/* It ends in a tail call, so it leaves no frame in the thread's stacks. */
JP_JUMPS_AT_END static void *start_thread(void *given) {
    thread_start start = prepare_thread(given);
    return start.run(start.argument);
}

static int hooked_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *), void *argument);

static jp_import hooks[] = {{"pthread_create", hooked_pthread_create, NULL},
                            {"sigaltstack", hooked_sigaltstack, NULL}};

static int hooked_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *), void *argument) {
    __typeof__(hooked_pthread_create) *create = hooks[0].original;
    struct pending_start *given = atomic_load(&is_open) ? take_pending() : NULL;
    if (!given)
        return create(thread, attributes, run, argument);
    size_t size = SIZE_MAX;
    if (attributes)
        pthread_attr_getstacksize(attributes, &size);
    given->start = (thread_start){run, argument,
                                  size <= JP_SMALL_SIGNAL_STACK * 2 ? JP_SMALL_SIGNAL_STACK
                                                                    : JP_LARGE_SIGNAL_STACK};
    int error = create(thread, attributes, start_thread, given);
    if (error)
        atomic_store(&given->is_taken, false);
    return error;
}

void jp_signal_stacks_open(void) {
    if (outcome == JP_INTERPOSED_SO_FAR)
        outcome = jp_interpose(hooks, JP_COUNT(hooks));
    atomic_store(&is_open, true);
    stand_in_if_needed(JP_LARGE_SIGNAL_STACK);
}

bool jp_signal_stacks_see_starts(void) {
    return outcome != JP_NOT_INTERPOSED;
}

uint32_t jp_signal_stacks_start_count(void) {
    return atomic_load(&start_count);
}

void jp_signal_stacks_close(void) {
    atomic_store(&is_open, false);
}

/* On return from a handler, the kernel sets the alternate stack to the one in the context. */
void jp_signal_stacks_adopt(ucontext_t *context, jp_thread_slot *slot) {
    if (context->uc_stack.ss_size)
        return;
    programs_stack = (stack_t){.ss_flags = SS_DISABLE};
    context->uc_stack = jp_thread_slot_stack(slot);
    stand_in = context->uc_stack.ss_sp;
    atomic_store(&slot->has_room, true);
}

typedef struct {
    jp_buffer *stacks; /* of jp_mapping, whose paths do not last */
    uintptr_t guard_end;
} stack_search;

static void add_if_above_guard(const jp_mapping *mapping, void *context) {
    stack_search *search = context;
    if (mapping->start == search->guard_end)
        jp_buffer_add(search->stacks, mapping, sizeof *mapping);
    search->guard_end = strncmp(mapping->access, "---", 3) ? 0 : mapping->end;
}

static bool is_untouched(uintptr_t start) {
    uint64_t words[ROOM_FOR_SIGNAL / sizeof(uint64_t)], all = 0;
    if (jp_os_copy(start, sizeof words, words))
        for (size_t i = 0; i < JP_COUNT(words); i++)
            all |= words[i];
    return !all;
}

enum jp_stack_room jp_signal_stacks_room(uint32_t thread, jp_thread_slot *slot, jp_buffer *stacks) {
    if (atomic_load(&slot->has_room))
        return JP_HAS_ROOM;
    uintptr_t top = thread == (uint32_t)getpid() ? 0 : jp_other_descriptor(thread);
    if (top && !stacks->size)
        jp_mappings_visit_all(add_if_above_guard, &(stack_search){stacks, 0});
    JP_FOR_EACH(const jp_mapping, stack, stacks) {
        if (top < stack->start || top >= stack->end)
            continue;
        if (!is_untouched(stack->start))
            return JP_LACKS_ROOM;
        if (top - stack->start < LARGEST_SMALL_STACK)
            return JP_HAS_ROOM_SO_FAR;
    }
    atomic_store(&slot->has_room, true);
    return JP_HAS_ROOM;
}
