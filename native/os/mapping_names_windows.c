/* Windows answers for one address at a time, so there is no list to copy. */
#include "os/mapping_names.h"

#include "os/system_windows.h"

#include <psapi.h>
#include <string.h>

#include "os/os.h"

const char *jp_mapping_names_find(jp_mapping_names *mappings, uintptr_t address) {
    if (!jp_os_is_executable(address))
        return NULL;
    wchar_t wide[MAX_PATH];
    DWORD length = K32GetMappedFileNameW(GetCurrentProcess(), (void *)address, wide, MAX_PATH);
    char *name = jp_windows_narrow(wide, length);
    jp_mapping_names_free(mappings);
    if (name)
        jp_buffer_add(&mappings->text, name, strlen(name) + 1);
    free(name);
    return mappings->text.size ? (const char *)mappings->text.bytes : "";
}
