/* dyld reports each image before any of its code runs, and again before it unmaps it. So the
 * registry is never behind, and a library that a walk has found stays until the walk ends. It holds
 * its own lock meanwhile, so nothing may call it under JP_LOCK_LIBRARIES. */
#include "registry/libraries.h"

#include <dlfcn.h>
#include <errno.h>
#include <mach-o/dyld.h>
#include <mach-o/dyld_images.h>
#include <mach/mach.h>
#include <string.h>

#include "os/os.h"
#include "registry/macho/image_region.h"
#include "registry/registry.h"

static void add(const jp_macho_image *image, const char *path, enum jp_lifetime lifetime) {
    jp_region *region = jp_macho_new_region(image, path, lifetime);
    jp_os_lock(JP_LOCK_LIBRARIES);
    if (region)
        jp_registry_replace(NULL, region);
    jp_os_unlock(JP_LOCK_LIBRARIES);
}

static void follow_loading(const struct mach_header *header, intptr_t slide) {
    static _Atomic bool is_past_system; /* what is listed before libSystem came with the process */
    (void)slide;
    int programs_error = errno;
    jp_macho_image image;
    Dl_info about;
    if (jp_macho_read(header, &image) && dladdr(header, &about) && about.dli_fname) {
        bool stays = image.is_in_shared_cache || !is_past_system;
        add(&image, about.dli_fname, stays ? JP_PERMANENT : JP_UNLOADABLE);
        if (strstr(about.dli_fname, "/libSystem."))
            is_past_system = true;
    }
    errno = programs_error;
}

static void follow_unloading(const struct mach_header *header, intptr_t slide) {
    (void)slide;
    int programs_error = errno;
    uintptr_t start = (uintptr_t)header;
    jp_os_lock(JP_LOCK_LIBRARIES);
    jp_region *region = jp_registry_find_in(JP_LAYER_LIBRARIES, start, start + 1);
    if (region)
        jp_registry_remove(region);
    jp_registry_await_readers();
    jp_os_unlock(JP_LOCK_LIBRARIES);
    errno = programs_error;
}

/* dyld does not report itself. Since macOS 12, the main thread begins in it. */
static uintptr_t add_loader(void) {
    task_dyld_info_data_t about;
    if (task_info(mach_task_self(), TASK_DYLD_INFO, (task_info_t)&about,
                  &(mach_msg_type_number_t){TASK_DYLD_INFO_COUNT}) != KERN_SUCCESS)
        return 0;
    const struct dyld_all_image_infos *all = (const void *)about.all_image_info_addr;
    jp_macho_image image;
    if (!all || !jp_os_is_readable((uintptr_t)all->dyldImageLoadAddress) ||
        !jp_macho_read(all->dyldImageLoadAddress, &image))
        return 0;
    add(&image, "/usr/lib/dyld", JP_PERMANENT);
    return jp_macho_find_symbol(&image, "start");
}

static uintptr_t find_export(const char *name) {
    uintptr_t address = (uintptr_t)dlsym(RTLD_DEFAULT, name);
    dlerror(); /* leave no error behind for the program to find */
    return jp_without_signature(address);
}

/* dyld never unloads a library that has given it a callback, so our threads and hooks are safe. */
JP_AT_LOAD(follow_the_loader) {
    jp_macho_special = (jp_macho_special_functions){
        .roots = {add_loader(), find_export("thread_start"), find_export("start_wqthread")},
        .signal_caller = find_export("_sigtramp"),
    };
    _dyld_register_func_for_remove_image(follow_unloading);
    _dyld_register_func_for_add_image(follow_loading); /* at once, for those already loaded */
}
