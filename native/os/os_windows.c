#include "os/os.h"

#include "os/fork.h"
#include "os/system_windows.h"

#include <psapi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

uint64_t jp_os_monotonic_ns(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart, each_second = (uint64_t)frequency.QuadPart;
    return ticks / each_second * JP_NS_PER_SECOND +
           ticks % each_second * JP_NS_PER_SECOND / each_second;
}

uint64_t jp_os_wall_ns(void) {
    const uint64_t seconds_from_1601_to_1970 = 11644473600;
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return jp_windows_ns(now) - seconds_from_1601_to_1970 * JP_NS_PER_SECOND;
}

static bool has_protection(uintptr_t address, DWORD any_of) {
    MEMORY_BASIC_INFORMATION page;
    DWORD programs_error = GetLastError();
    /* Touching a guard page would spend it, and a stack could no longer grow. */
    bool has = VirtualQuery((const void *)address, &page, sizeof page) &&
               page.State == MEM_COMMIT && !(page.Protect & PAGE_GUARD) && page.Protect & any_of;
    SetLastError(programs_error);
    return has;
}

enum { EXECUTABLE = PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY };

bool jp_os_is_readable(uintptr_t address) {
    return has_protection(address, PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | EXECUTABLE);
}

bool jp_os_is_executable(uintptr_t address) {
    return has_protection(address, EXECUTABLE);
}

uint32_t jp_os_thread_id(void) {
    return GetCurrentThreadId();
}

uint32_t jp_os_process_id(void) {
    return GetCurrentProcessId();
}

bool jp_os_copy(uintptr_t address, size_t size, void *copy) {
    return !size ||
           (jp_os_is_readable(address) &&
            ReadProcessMemory(GetCurrentProcess(), (const void *)address, copy, size, NULL));
}

void jp_os_stack_bounds(uintptr_t *low, uintptr_t *high) {
    ULONG_PTR start, end;
    GetCurrentThreadStackLimits(&start, &end);
    *low = start;
    *high = end;
}

const char *jp_os_program_name(void) {
    static char name[3 * MAX_PATH]; /* every caller writes the same bytes */
    wchar_t wide[MAX_PATH];
    int length = (int)GetModuleFileNameW(NULL, wide, MAX_PATH);
    WideCharToMultiByte(CP_UTF8, 0, wide, length, name, sizeof name - 1, NULL, NULL);
    return name;
}

char *jp_os_working_directory(void) {
    return jp_os_absolute_path(".");
}

char *jp_os_absolute_path(const char *path) {
    wchar_t *wide = jp_windows_widen(path), *full = wide ? _wfullpath(NULL, wide, 0) : NULL;
    char *result = full ? jp_windows_narrow(full, wcslen(full)) : NULL;
    free(wide);
    free(full);
    return result;
}

void jp_os_yield(void) {
    if (!SwitchToThread())
        Sleep(0);
}

uint64_t jp_os_resident_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters = {0};
    K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return counters.WorkingSetSize;
}

typedef HRESULT(WINAPI *description_getter)(HANDLE, wchar_t **);
static description_getter get_description;

void jp_os_thread_name(uint32_t thread, char *name, size_t capacity) {
    HANDLE handle = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, thread);
    wchar_t *wide = NULL;
    char *narrow = handle && get_description && SUCCEEDED(get_description(handle, &wide))
                       ? jp_windows_narrow(wide, wcslen(wide))
                       : NULL;
    snprintf(name, capacity, "%s", narrow ? narrow : "");
    free(narrow);
    LocalFree(wide);
    if (handle)
        CloseHandle(handle);
}

/* Locks */

static SRWLOCK locks[JP_LOCK_COUNT];

void jp_os_lock(enum jp_lock lock) {
    AcquireSRWLockExclusive(&locks[lock]);
}

void jp_os_unlock(enum jp_lock lock) {
    ReleaseSRWLockExclusive(&locks[lock]);
}

void jp_os_await_change(_Atomic uint32_t *word, uint32_t value, uint64_t ns) {
    enum { NS_PER_MS = 1000000 };
    WaitOnAddress((void *)word, &value, sizeof value,
                  ns ? (DWORD)((ns + NS_PER_MS - 1) / NS_PER_MS) : INFINITE);
}

void jp_os_wake_waiters(_Atomic uint32_t *word) {
    WakeByAddressAll((void *)word);
}

/* Beginnings and ends */

void jp_fork_add(jp_fork_reset *reset) {
    (void)reset;
}

static void (*end_of_process)(void);

static void end_unless_too_late(void) {
    if (!jp_windows_is_exiting())
        end_of_process();
}

/* A DLL's own atexit runs once the other threads have been killed. This list is the program's,
 * though another DLL may run it that late. */
void jp_os_at_exit(void (*end)(void)) {
    typedef int (*adder)(void (*)(void));
    adder add = (adder)jp_windows_export(L"ucrtbase", "_crt_atexit");
    end_of_process = end;
    if (add)
        add(end_unless_too_late);
}

static DWORD value_to_release = TLS_OUT_OF_INDEXES;
static void (*_Atomic release_at_exit)(void *);
static void (*end_of_thread)(void);

void jp_os_at_thread_exit(void (*release)(void *), void *value) {
    atomic_store(&release_at_exit, release);
    TlsSetValue(value_to_release, value);
}

void jp_windows_on_thread_end(void (*end)(void)) {
    end_of_thread = end;
}

static void NTAPI follow_threads(void *library, DWORD event, void *unused) {
    (void)library, (void)unused;
    if (event != DLL_THREAD_DETACH)
        return;
    void *value = TlsGetValue(value_to_release);
    void (*release)(void *) = atomic_load(&release_at_exit);
    if (value)
        release(value);
    if (end_of_thread)
        end_of_thread();
}

/* The loader calls these in the order of their sections' names. MinGW frees thread-locals in XLD.
 */
JP_KEPT_IN(".CRT$XLB", jp_thread_callback)
const PIMAGE_TLS_CALLBACK jp_thread_callback = follow_threads;

JP_AT_LOAD(prepare_os) {
    /* Its threads and callbacks must outlive any FreeLibrary. */
    HMODULE self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)locks, &self);
    value_to_release = TlsAlloc();
    get_description = (description_getter)jp_windows_export(L"kernelbase", "GetThreadDescription");
}
