#include "os/suspension.h"

#include "os/system_windows.h"

#include <errno.h>
#include <string.h>

#include "arch/x86_64/capture_windows.h"
#include "os/os.h"

/* ntdll exports these, and every version since Vista has had them. */
static struct {
    NTSTATUS(NTAPI *next_thread)(HANDLE, HANDLE, ACCESS_MASK, ULONG, ULONG, HANDLE *);
    NTSTATUS(NTAPI *query_thread)(HANDLE, int, void *, ULONG, ULONG *);
    void(NTAPI *lock_process)(void);
    void(NTAPI *unlock_process)(void);
} nt;

/* Listing */

static uintptr_t block_of(HANDLE thread) {
    enum { BASIC_INFORMATION };
    struct {
        NTSTATUS exit_status;
        TEB *block;
        uintptr_t rest[4];
    } basics = {0};
    nt.query_thread(thread, BASIC_INFORMATION, &basics, sizeof basics, NULL);
    return (uintptr_t)basics.block;
}

/* Toolhelp's snapshot would list every thread of the machine. */
int jp_targets_list(jp_buffer *targets) {
    const ACCESS_MASK access =
        THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | SYNCHRONIZE;
    if (!nt.next_thread || !nt.query_thread || !nt.lock_process || !nt.unlock_process)
        return ENOTSUP;
    for (HANDLE thread = NULL;
         NT_SUCCESS(nt.next_thread(GetCurrentProcess(), thread, access, 0, 0, &thread));) {
        jp_target target = {GetThreadId(thread), (uintptr_t)thread, block_of(thread)};
        jp_buffer_add(targets, &target, sizeof target);
        if (targets->failed) {
            CloseHandle(thread);
            return ENOMEM;
        }
    }
    return targets->size ? 0 : EACCES;
}

void jp_target_close(const jp_target *target) {
    CloseHandle((HANDLE)target->handle);
}

jp_target jp_target_self(void) {
    return (jp_target){GetCurrentThreadId(), (uintptr_t)GetCurrentThread(),
                       (uintptr_t)NtCurrentTeb()};
}

/* Suspending */

/* The last three lead into time.sleep. They cost next to nothing, but under Wine each waits for its
 * server, and would be given the work that came before it. */
static const char *const WAITS[] = {
    "NtAlpcSendWaitReceivePort",
    "NtDelayExecution",
    "NtRemoveIoCompletion",
    "NtRemoveIoCompletionEx",
    "NtWaitForAlertByThreadId",
    "NtWaitForKeyedEvent",
    "NtSignalAndWaitForSingleObject",
    "NtWaitForMultipleObjects",
    "NtWaitForSingleObject",
    "NtWaitForWorkViaWorkerFactory",
    "NtCreateTimer",
    "NtSetTimer",
    "NtResetEvent",
};
static uintptr_t waits[JP_COUNT(WAITS)];

bool (*jp_windows_library_has_code)(uintptr_t address, const uint8_t *code, size_t size);

/* A thread in the kernel stands between a stub's `syscall` and its `ret`. */
static bool is_in_system_call(uintptr_t ip) {
    enum { STUB_ALIGNMENT = 16, RETURN_AT = 20, CALL_BYTES = 2 };
    static const uint8_t CALL_AND_RETURN[] = {0x0f, 0x05, 0xc3};
    return ip % STUB_ALIGNMENT == RETURN_AT % STUB_ALIGNMENT &&
           jp_windows_library_has_code(ip - CALL_BYTES, CALL_AND_RETURN, sizeof CALL_AND_RETURN);
}

static enum jp_activity activity_at(uintptr_t ip) {
    enum { STUB_BYTES = 32 };
    for (size_t i = 0; i < JP_COUNT(waits); i++)
        if (ip - waits[i] < STUB_BYTES)
            return JP_WAITS;
    return is_in_system_call(ip) ? JP_MAY_WAIT : JP_RUNS;
}

/* The limits that a thread states may hold a guard page, as after _resetstkoflw, or be those of two
 * fibers. Then nothing is known, and each page is asked about before it is read. */
static jp_stack stack_of(const NT_TIB *block) {
    uintptr_t low = (uintptr_t)block->StackLimit, high = (uintptr_t)block->StackBase;
    MEMORY_BASIC_INFORMATION alike;
    bool is_plain = VirtualQuery(block->StackLimit, &alike, sizeof alike) &&
                    alike.State == MEM_COMMIT && alike.Protect == PAGE_READWRITE &&
                    high - (uintptr_t)alike.BaseAddress <= alike.RegionSize;
    return is_plain ? (jp_stack){.low = low, .high = high} : (jp_stack){0};
}

static void read_suspended(const jp_target *target, bool was_idle,
                           void (*read_state)(jp_suspended_state *, void *), void *context) {
    /* Suspension is only asked for. Reading the registers waits until it has happened. */
    CONTEXT registers = {.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER};
    if (!GetThreadContext((HANDLE)target->handle, &registers) || !jp_os_is_readable(target->block))
        return;
    jp_suspended_state state = {.stack = stack_of((const NT_TIB *)target->block),
                                .activity = activity_at(registers.Rip)};
    if (state.activity == JP_MAY_WAIT && was_idle)
        state.activity = JP_WAITS;
    jp_context_read(&registers, &state.registers);
    read_state(&state, context);
}

/* ExitProcess kills every other thread. If that one had just suspended the caller, nobody would
 * resume it. But ExitProcess takes the process's lock first, so that is held here. */
void jp_target_inspect(const jp_target *target, void (*read_state)(jp_suspended_state *, void *),
                       void *context) {
    HANDLE thread = (HANDLE)target->handle;
    uint64_t cpu_ns = jp_targets_cpu_step_ns() ? 0 : jp_windows_thread_cpu_ns(thread);
    nt.lock_process();
    bool was_idle = cpu_ns && cpu_ns == jp_windows_thread_cpu_ns(thread);
    if (SuspendThread(thread) != (DWORD)-1) {
        read_suspended(target, was_idle, read_state, context);
        ResumeThread(thread);
    }
    nt.unlock_process();
}

/* Pacing */

static HANDLE timer;

void jp_pacer_open(void) {
    enum { HIGH_RESOLUTION = 2 }; /* from Windows 10, version 1803 */
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
    timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
}

void jp_pacer_sleep(uint64_t ns) {
    LARGE_INTEGER from_now = {.QuadPart = -(LONGLONG)(ns / JP_NS_PER_WINDOWS_TICK + 1)};
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(1);
}

void jp_pacer_close(void) {
    if (timer)
        CloseHandle(timer);
}

#define FIND_IN_NTDLL(field, name)                                                                 \
    memcpy(&nt.field, &(jp_windows_function){jp_windows_export(L"ntdll", name)}, sizeof nt.field)

JP_AT_LOAD(find_system_calls) {
    FIND_IN_NTDLL(next_thread, "NtGetNextThread");
    FIND_IN_NTDLL(query_thread, "NtQueryInformationThread");
    FIND_IN_NTDLL(lock_process, "RtlAcquirePebLock");
    FIND_IN_NTDLL(unlock_process, "RtlReleasePebLock");
    for (size_t i = 0; i < JP_COUNT(WAITS); i++)
        waits[i] = (uintptr_t)jp_windows_export(L"ntdll", WAITS[i]);
}
