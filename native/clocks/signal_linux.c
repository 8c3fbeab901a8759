#include "clocks/signal_linux.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/protection_keys.h"
#include "clocks/signal_stacks_linux.h"
#include "clocks/weights_linux.h"
#include "os/os.h"
#include "sampling/sampler.h"

#ifdef JP_ON_X86_64
#include "arch/x86_64/context_linux.h"
#else
#include "arch/aarch64/context_linux.h"
#endif

/* glibc's own handler. Storing it publishes nothing. */
static void (*_Atomic replaced)(int, siginfo_t *, void *);

/* The arguments of the thread's last jp_signal_sample_return. */
static JP_THREAD_LOCAL struct {
    uintptr_t returned_from, returned_to_sp;
} self;

static void sample(const siginfo_t *info, ucontext_t *context) {
    uint64_t value = info->si_code == SI_TIMER ? (uintptr_t)info->si_value.sival_ptr : 0;
    uint32_t purpose = (uint32_t)(value >> 32), periods = 0;
    jp_thread_slot *slot = purpose == JP_SIGNAL_WAKES ? NULL : jp_thread_slot_current();
    if (!slot)
        return;
    jp_signal_stacks_adopt(context, slot);
    atomic_store_explicit(&slot->has_signalled, true, memory_order_relaxed);
    jp_registers registers;
    jp_context_read(context, &registers);
    if (info->si_code == POLL_IN)
        periods = jp_weigh_event(slot, &registers);
    else if (purpose == JP_SIGNAL_TICKS)
        periods = jp_weigh_tick(slot, &registers);
    else if (purpose == JP_SIGNAL_SAMPLES)
        periods = jp_weigh_sent((uint32_t)value + (uint32_t)info->si_overrun, &registers);
    else if (purpose == JP_SIGNAL_RETURN)
        periods = (uint32_t)value;
    if (!periods)
        return;
    if (purpose == JP_SIGNAL_SAMPLES || purpose == JP_SIGNAL_RETURN)
        jp_weights_check_skid(slot, periods, jp_context_ends_system_call(context));
    jp_thread *thread = jp_thread_current();
    thread->returned.from = purpose == JP_SIGNAL_RETURN ? self.returned_from : 0;
    thread->returned.sp = purpose == JP_SIGNAL_RETURN ? self.returned_to_sp : 0;
    thread->vectors = jp_context_vectors(context);
    jp_keys_allow_reading();
    jp_sampler_take(thread, &registers, periods);
    thread->vectors.count = 0;
}

static void handle(int signal, siginfo_t *info, void *context) {
    int saved_errno = errno;
    void (*theirs)(int, siginfo_t *, void *) = atomic_load(&replaced);
    if (info->si_code == POLL_IN || info->si_code == SI_TIMER)
        sample(info, context);
    else if (theirs)
        theirs(signal, info, context);
    errno = saved_errno;
}

#ifdef __SANITIZE_THREAD__
bool jp_signal_claim(void) {
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    return sigaction(JP_SIGNAL, &action, NULL) == 0;
}
#else
/* glibc sets its handler before a process's second thread starts. Ours keeps its way of returning,
 * which debuggers and unwinders know. */
bool jp_signal_claim(void) {
    jp_signal_action action;
    if (syscall(SYS_rt_sigaction, JP_SIGNAL, NULL, &action, sizeof action.mask) != 0 ||
        !(action.flags & SA_SIGINFO))
        return false;
    if (action.handler.with_context == handle)
        return true;
    atomic_store(&replaced, action.handler.with_context);
    action.handler.with_context = handle;
    action.flags |= SA_RESTART | SA_ONSTACK;
    /* No other handler may run, and perhaps never return, while ours is inside the registry. */
    action.mask = ~(jp_signal_set)0;
    return syscall(SYS_rt_sigaction, JP_SIGNAL, &action, NULL, sizeof action.mask) == 0;
}
#endif

/* It poses as a timer's signal, which an exec discards. Any other would kill the new program.
 */
bool jp_signal_send(uint32_t thread, enum jp_signal_purpose purpose, uint32_t periods) {
    siginfo_t info = {.si_signo = JP_SIGNAL, .si_code = SI_TIMER};
    info.si_value = jp_signal_value(purpose, periods);
    return syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, JP_SIGNAL, &info) == 0;
}

void jp_signal_sample_return(uintptr_t function, uintptr_t sp, uint32_t periods) {
    self.returned_from = function;
    self.returned_to_sp = sp;
    jp_signal_send(jp_os_thread_id(), JP_SIGNAL_RETURN, periods);
}
