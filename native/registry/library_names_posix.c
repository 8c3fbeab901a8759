#include <dlfcn.h>
#include <string.h>

#include "base/buffer.h"
#include "registry/libraries.h"
#include "registry/registry.h"

char *jp_libraries_name(uintptr_t address, uint64_t library_id) {
    jp_libraries_refresh();
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(address);
    if (region && region->layer != JP_LAYER_LIBRARIES)
        region = jp_registry_find_under(region, address);
    bool is_same = region && region->id == library_id;
    jp_registry_leave(ticket);

    Dl_info info;
    if (!is_same || !dladdr((void *)address, &info))
        return strdup("<unloaded library>");
    if (info.dli_sname)
        return strdup(info.dli_sname);
    size_t offset = address - (uintptr_t)info.dli_fbase;
    const char *slash = strrchr(info.dli_fname, '/'), *file = slash ? slash + 1 : info.dli_fname;
    return jp_text_new("%s+%#zx", file, offset);
}
