/* A target's handle is a right to send to its thread's port. Suspension does not end a wait. */
#include "os/suspension.h"

#include <errno.h>
#include <pthread/qos.h>
#include <string.h>

#include "os/os.h"
#include "os/system_macos.h"
#include "os/time_posix.h"

#ifdef JP_ON_X86_64
#include "arch/x86_64/context_macos.h"
#else
#include "arch/aarch64/context_macos.h"
#endif

/* Listing */

bool jp_macos_identify(thread_t port, jp_target *target) {
    thread_identifier_info_data_t about = {0};
    kern_return_t result = thread_info(port, THREAD_IDENTIFIER_INFO, (thread_info_t)&about,
                                       &(mach_msg_type_number_t){THREAD_IDENTIFIER_INFO_COUNT});
    *target = (jp_target){(uint32_t)about.thread_id, port, about.thread_handle};
    return result == KERN_SUCCESS;
}

int jp_targets_list(jp_buffer *targets) {
    thread_act_array_t ports;
    mach_msg_type_number_t count;
    if (!jp_macos_knows_blocks())
        return ENOTSUP;
    if (task_threads(mach_task_self(), &ports, &count) != KERN_SUCCESS)
        return EACCES;
    for (mach_msg_type_number_t i = 0; i < count; i++) {
        jp_target target;
        bool is_alive = jp_macos_identify(ports[i], &target);
        if (is_alive)
            jp_buffer_add(targets, &target, sizeof target);
        if (!is_alive || targets->failed)
            jp_target_close(&target);
    }
    vm_deallocate(mach_task_self(), (vm_address_t)ports, count * sizeof *ports);
    return targets->failed ? ENOMEM : 0;
}

void jp_target_close(const jp_target *target) {
    mach_port_deallocate(mach_task_self(), (thread_t)target->handle);
}

/* Clocks */

static bool read_basics(thread_t port, thread_basic_info_data_t *basics) {
    return thread_info(port, THREAD_BASIC_INFO, (thread_info_t)basics,
                       &(mach_msg_type_number_t){THREAD_BASIC_INFO_COUNT}) == KERN_SUCCESS;
}

static uint64_t ns_of(time_value_t time) {
    return (uint64_t)time.seconds * JP_NS_PER_SECOND + (uint64_t)time.microseconds * 1000;
}

/* A running thread's times are brought up to date only when it enters the kernel, which may be
 * once in 10 ms. Asking for its registers makes it do so now. */
uint64_t jp_target_cpu_ns(const jp_target *target) {
    thread_t port = (thread_t)target->handle;
    thread_basic_info_data_t basics;
    if (!read_basics(port, &basics))
        return 0;
    if (basics.run_state == TH_STATE_RUNNING && jp_context_fetch(port, &(jp_registers){0}) &&
        !read_basics(port, &basics))
        return 0;
    return 1 + ns_of(basics.user_time) + ns_of(basics.system_time);
}

uint64_t jp_targets_cpu_step_ns(void) {
    return 0;
}

/* Suspending */

/* What has to be asked beforehand: a suspended thread is only said to be stopped, and libpthread
 * takes a lock to find its stack. */
typedef struct {
    bool was_waiting;
    uintptr_t stack_start, stack_end;
} prior_state;

static prior_state read_prior_state(const jp_target *target) {
    thread_basic_info_data_t basics;
    pthread_t thread = jp_macos_pthread_of(target);
    uintptr_t end = (uintptr_t)pthread_get_stackaddr_np(thread); /* or a small error number */
    size_t size = pthread_get_stacksize_np(thread);
    return (prior_state){
        .was_waiting =
            read_basics((thread_t)target->handle, &basics) && basics.run_state != TH_STATE_RUNNING,
        .stack_start = size < end ? end - size : 0,
        .stack_end = size < end ? end : 0,
    };
}

/* The main thread's size is only its limit, so no more than what is in use counts as readable. */
static jp_stack stack_at(uintptr_t sp, const prior_state *before) {
    bool is_on_it = sp >= before->stack_start + JP_RED_ZONE && sp < before->stack_end;
    return (jp_stack){.low = is_on_it ? sp - JP_RED_ZONE : before->stack_end,
                      .high = before->stack_end,
                      .hole = before->stack_start};
}

/* One that waited and is in no system call has woken since, or waits for a page. */
static enum jp_activity activity_at(uintptr_t ip, const prior_state *before) {
    static const uint8_t SYSTEM_CALL[] = JP_SYSTEM_CALL;
    uint8_t code[sizeof SYSTEM_CALL];
    if (!before->was_waiting)
        return JP_RUNS;
    bool is_in_call = jp_os_copy(ip - sizeof code, sizeof code, code) &&
                      memcmp(code, SYSTEM_CALL, sizeof code) == 0;
    return is_in_call ? JP_WAITS : JP_MAY_WAIT;
}

void jp_target_inspect(const jp_target *target, void (*read_state)(jp_suspended_state *, void *),
                       void *context) {
    thread_t port = (thread_t)target->handle;
    prior_state before = read_prior_state(target);
    if (thread_suspend(port) != KERN_SUCCESS)
        return;
    jp_suspended_state state;
    if (jp_context_fetch(port, &state.registers) && jp_macos_is_intact(target)) {
        state.stack = stack_at(state.registers.value[JP_SP], &before);
        state.activity = activity_at(state.registers.value[JP_IP], &before);
        read_state(&state, context);
    }
    thread_resume(port);
}

/* Pacing */

/* The highest class also has the timers that the kernel delays least. */
void jp_pacer_open(void) {
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}

void jp_pacer_sleep(uint64_t ns) {
    struct timespec time = jp_time_split(ns);
    nanosleep(&time, NULL);
}

void jp_pacer_close(void) {
}
