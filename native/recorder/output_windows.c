#include "recorder/output.h"

#include "os/system_windows.h"

#include <aclapi.h>
#include <errno.h>
#include <string.h>
#include <wchar.h>

#include "base/errors.h"
#include "base/format.h"

static HANDLE file = INVALID_HANDLE_VALUE;
static BY_HANDLE_FILE_INFORMATION created;

static int refusal(const wchar_t *path) {
    int error = GetLastError() == ERROR_SHARING_VIOLATION ? JP_FILE_IN_USE : jp_windows_errno();
    DWORD attributes = GetFileAttributesW(path);
    bool is_folder = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
    return is_folder ? EISDIR : error;
}

/* Others may read it meanwhile, but not write. A recording reveals the program's code, so only its
 * owner may do even that. */
static int open_regular(const char *path, DWORD disposition, BY_HANDLE_FILE_INFORMATION *status) {
    SECURITY_ATTRIBUTES owner_only;
    wchar_t *wide = jp_windows_widen(path);
    if (!wide || !jp_windows_owner_only(&owner_only)) {
        free(wide);
        return ENOMEM;
    }
    file = CreateFileW(wide, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                       &owner_only, disposition, FILE_ATTRIBUTE_NORMAL, NULL);
    int error = file == INVALID_HANDLE_VALUE ? refusal(wide) : 0;
    LocalFree(owner_only.lpSecurityDescriptor);
    free(wide);
    if (!error && GetFileType(file) != FILE_TYPE_DISK)
        return JP_NOT_A_REGULAR_FILE;
    return error || GetFileInformationByHandle(file, status) ? error : jp_windows_errno();
}

/* A file that was there keeps the rights that it had. */
static void restrict_to_owner(void) {
    SECURITY_ATTRIBUTES owner_only;
    HANDLE again = ReOpenFile(file, READ_CONTROL | WRITE_DAC,
                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0);
    if (again == INVALID_HANDLE_VALUE)
        return;
    if (jp_windows_owner_only(&owner_only)) {
        SetKernelObjectSecurity(again, DACL_SECURITY_INFORMATION, owner_only.lpSecurityDescriptor);
        LocalFree(owner_only.lpSecurityDescriptor);
    }
    CloseHandle(again);
}

static bool is_recording(HANDLE handle) {
    char magic[JP_MAGIC_SIZE];
    DWORD size;
    return ReadFile(handle, magic, sizeof magic, &size, NULL) && size == sizeof magic &&
           memcmp(magic, JP_MAGIC, sizeof magic) == 0;
}

static bool is_free_or_recording(const wchar_t *path) {
    HANDLE other = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING,
                               FILE_ATTRIBUTE_NORMAL, NULL);
    if (other == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND;
    bool is_one = is_recording(other);
    CloseHandle(other);
    return is_one;
}

/* Renames the open file, and opens a new one in its place. */
static int rename_earlier(const char *path) {
    if (!is_recording(file))
        return JP_NOT_A_RECORDING;
    jp_output_close();
    wchar_t *wide = jp_windows_widen(path);
    size_t length = wide ? wcslen(wide) : 0;
    wchar_t *kept = wide ? calloc(length + 2, sizeof *kept) : NULL;
    if (kept)
        wmemcpy(kept, wide, length)[length] = L'~';
    bool is_kept =
        kept && is_free_or_recording(kept) && MoveFileExW(wide, kept, MOVEFILE_REPLACE_EXISTING);
    free(kept);
    free(wide);
    return is_kept ? open_regular(path, CREATE_NEW, &created) : JP_CANNOT_KEEP_EARLIER;
}

static int close_on(int error) {
    if (error)
        jp_output_close();
    return error;
}

int jp_output_create(const char *path) {
    int error = open_regular(path, OPEN_ALWAYS, &created);
    if (!error && (created.nFileSizeLow || created.nFileSizeHigh))
        error = rename_earlier(path);
    if (!error)
        restrict_to_owner();
    return close_on(error);
}

int jp_output_reopen(const char *path) {
    BY_HANDLE_FILE_INFORMATION now;
    int error = open_regular(path, OPEN_EXISTING, &now);
    if (error)
        return close_on(error);
    SetFilePointerEx(file, (LARGE_INTEGER){0}, NULL, FILE_END);
    bool is_same =
        now.nFileIndexLow == created.nFileIndexLow && now.nFileIndexHigh == created.nFileIndexHigh;
    return close_on(is_same ? 0 : ENOENT);
}

int jp_output_append(const void *bytes, size_t size) {
    enum { LARGEST_WRITE = 1 << 30 };
    DWORD written;
    for (size_t done = 0; done < size; done += written) {
        DWORD part = size - done < LARGEST_WRITE ? (DWORD)(size - done) : LARGEST_WRITE;
        if (!WriteFile(file, (const char *)bytes + done, part, &written, NULL))
            return jp_windows_errno();
    }
    return 0;
}

void jp_output_close(void) {
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
    file = INVALID_HANDLE_VALUE;
}
