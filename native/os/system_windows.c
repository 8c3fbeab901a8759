#include "os/system_windows.h"

#include <errno.h>
#include <sddl.h>
#include <stdio.h>

wchar_t *jp_windows_widen(const char *text) {
    int length = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = length > 0 ? malloc((size_t)length * sizeof *wide) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, length);
    return wide;
}

char *jp_windows_narrow(const wchar_t *text, size_t length) {
    enum { MOST_BYTES_A_UNIT = 3 };
    char *narrow = calloc(MOST_BYTES_A_UNIT * length + 1, 1);
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, text, (int)length, narrow,
                            (int)(MOST_BYTES_A_UNIT * length), NULL, NULL);
    return narrow;
}

int jp_windows_errno(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return ENOMEM;
    case ERROR_INVALID_NAME:
        return EINVAL;
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    default:
        return EIO;
    }
}

jp_windows_function jp_windows_export(const wchar_t *library, const char *name) {
    HMODULE module = GetModuleHandleW(library);
    return module ? (jp_windows_function)GetProcAddress(module, name) : NULL;
}

/* The caller frees it with LocalFree. */
static char *user_as_text(void) {
    _Alignas(TOKEN_USER) uint8_t user[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    HANDLE token;
    DWORD size;
    char *text = NULL;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return NULL;
    if (GetTokenInformation(token, TokenUser, user, sizeof user, &size))
        ConvertSidToStringSidA(((TOKEN_USER *)user)->User.Sid, &text);
    CloseHandle(token);
    return text;
}

bool jp_windows_owner_only(SECURITY_ATTRIBUTES *attributes) {
    char *user = user_as_text(), rights[512];
    if (!user)
        return false;
    /* The owner; then a list that inherits nothing, and allows the owner everything. */
    snprintf(rights, sizeof rights, "O:%sD:P(A;;GA;;;%s)", user, user);
    LocalFree(user);
    *attributes = (SECURITY_ATTRIBUTES){.nLength = sizeof *attributes};
    return ConvertStringSecurityDescriptorToSecurityDescriptorA(
        rights, SDDL_REVISION_1, &attributes->lpSecurityDescriptor, NULL);
}

static BOOLEAN(NTAPI *is_shutting_down)(void);

bool jp_windows_is_exiting(void) {
    return is_shutting_down && is_shutting_down();
}

JP_AT_LOAD(prepare_for_exit) {
    is_shutting_down =
        (BOOLEAN(NTAPI *)(void))jp_windows_export(L"ntdll", "RtlDllShutdownInProgress");
}

void jp_windows_name_this_thread(const char *name) {
    typedef HRESULT(WINAPI * setter)(HANDLE, const wchar_t *);
    setter set = (setter)jp_windows_export(L"kernelbase", "SetThreadDescription");
    wchar_t *wide = set ? jp_windows_widen(name) : NULL;
    if (wide)
        set(GetCurrentThread(), wide);
    free(wide);
}
