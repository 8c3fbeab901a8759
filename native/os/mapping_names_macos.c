/* macOS answers for one address at a time, so there is no list to copy. */
#include "os/mapping_names.h"

#include <libproc.h>
#include <string.h>
#include <unistd.h>

#include "os/os.h"

/* proc_regionfilename would go on to the next mapping that has a file. */
const char *jp_mapping_names_find(jp_mapping_names *mappings, uintptr_t address) {
    if (!jp_os_is_executable(address))
        return NULL;
    struct proc_regionwithpathinfo region = {0};
    proc_pidinfo(getpid(), PROC_PIDREGIONPATHINFO, address, &region, sizeof region);
    const char *path = region.prp_vip.vip_path;
    jp_mapping_names_free(mappings);
    jp_buffer_add(&mappings->text, path, strlen(path) + 1);
    return mappings->text.failed ? "" : (const char *)mappings->text.bytes;
}
