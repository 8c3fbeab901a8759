#include <errno.h>
#include <process.h>
#include <string.h>

#include "os/own_threads_system.h"
#include "os/system_windows.h"

static HANDLE handles[JP_OWN_THREAD_COUNT];

static unsigned __stdcall run_thread(void *argument) {
    enum jp_own_thread which = (enum jp_own_thread)(uintptr_t)argument;
    jp_windows_name_this_thread(jp_own_name(which));
    jp_own_run(which);
    return 0;
}

int jp_own_spawn(enum jp_own_thread which) {
    handles[which] = (HANDLE)_beginthreadex(NULL, 0, run_thread, (void *)(uintptr_t)which, 0, NULL);
    return handles[which] ? 0 : EAGAIN;
}

void jp_own_await_end(enum jp_own_thread which) {
    WaitForSingleObject(handles[which], INFINITE);
    CloseHandle(handles[which]);
}

/* Its handles are in no table of descriptors, and no child inherits them. */
bool jp_own_has_descriptors(enum jp_own_thread which) {
    (void)which;
    return true;
}

uint64_t jp_own_stderr_identity(void) {
    HANDLE file = GetStdHandle(STD_ERROR_HANDLE);
    return file == INVALID_HANDLE_VALUE ? 0 : (uintptr_t)file;
}

/* Only to a console: a write to a pipe may block, and a file's handle may be another's by now. */
bool jp_own_write_stderr(uint64_t stderr_identity, const char *line) {
    DWORD mode, written;
    HANDLE file = GetStdHandle(STD_ERROR_HANDLE);
    if ((uintptr_t)file != stderr_identity || !GetConsoleMode(file, &mode))
        return false;
    wchar_t *wide = jp_windows_widen(line);
    bool is_said = wide && WriteConsoleW(file, wide, (DWORD)wcslen(wide), &written, NULL);
    free(wide);
    return is_said;
}
