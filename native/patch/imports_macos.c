/* A library calls others through its symbol pointers. */
#include "patch/imports_system.h"

#include <dlfcn.h>
#include <mach/mach.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/macho/image.h"
#include "os/os.h"

/* dyld makes __DATA_CONST read-only once it has bound it. 0 if the kernel will not say. */
static vm_prot_t protection_at(void **slot) {
    vm_address_t start = (vm_address_t)slot;
    vm_size_t size;
    vm_region_basic_info_data_64_t region;
    mach_msg_type_number_t count = VM_REGION_BASIC_INFO_COUNT_64;
    mach_port_t unused;
    kern_return_t error = vm_region_64(mach_task_self(), &start, &size, VM_REGION_BASIC_INFO_64,
                                       (vm_region_info_t)&region, &count, &unused);
    return error || start > (vm_address_t)slot ? VM_PROT_NONE : region.protection;
}

static bool swap(void **slot, bool is_bound, const jp_import_change *change) {
    vm_prot_t protection = protection_at(slot);
    if (protection == (VM_PROT_READ | VM_PROT_WRITE))
        return jp_import_swap(change, slot, is_bound);
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (char *)slot - (uintptr_t)slot % page_size;
    if (protection != VM_PROT_READ || mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    bool is_changed = jp_import_swap(change, slot, is_bound);
    mprotect(page, page_size, PROT_READ);
    return is_changed;
}

static void change_slot(void **slot, bool is_bound, void *data) {
    jp_import_change *change = data;
    change->slots++;
    change->failures += !swap(slot, is_bound, change);
}

void jp_import_change_slots(uintptr_t address, jp_import_change *change) {
    Dl_info library;
    if (!dladdr((void *)address, &library)) /* it takes dyld's lock, which comes before ours */
        return;
    jp_os_lock(JP_LOCK_LIBRARIES);
    jp_macho_visit_slots(library.dli_fbase, change->import->name, change_slot, change);
    jp_os_unlock(JP_LOCK_LIBRARIES);
}
