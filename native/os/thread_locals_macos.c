/* A thread's block is the array of its pthread keys' values. One key for each library leads to that
 * library's thread-local variables. They are allocated when the thread first uses one, and the slot
 * is cleared before they are freed. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "binary/macho/image.h"
#include "os/os.h"
#include "os/system_macos.h"

/* As in xnu's <os/tsd.h>, and libpthread's internal and external keys together. */
enum { SLOT_OF_SELF = 0, SLOT_OF_PORT = 3, ALL_SLOTS = 768 };

static uintptr_t block_offset; /* from a pthread_t; 0 if it is not as expected */
static pthread_key_t ending_slot;
static JP_THREAD_LOCAL const void *volatile shown;
static jp_local shown_at;

bool jp_macos_knows_blocks(void) {
    return block_offset != 0;
}

pthread_t jp_macos_pthread_of(const jp_target *target) {
    return (pthread_t)(target->block - block_offset);
}

jp_target jp_target_self(void) {
    return (jp_target){jp_os_thread_id(), (uintptr_t)pthread_getspecific(SLOT_OF_PORT),
                       block_offset ? (uintptr_t)pthread_self() + block_offset : 0};
}

const void *jp_local_of(const jp_target *target, jp_local local) {
    const uint8_t *value = target->block ? ((void *const *)target->block)[local.slot] : NULL;
    return value && local.is_indirect ? *(void *const *)(value + local.offset) : value;
}

/* A descriptor begins with a function and the key, whose width has changed between versions. */
static bool find_variable(const void *value, uintptr_t address, jp_local *found) {
    Dl_info library;
    jp_macho_image image;
    if (!dladdr((const void *)address, &library) || !jp_macho_read(library.dli_fbase, &image))
        return false;
    jp_cursor_take(&image.tlv_descriptors, sizeof(void *));
    *found = (jp_local){.slot = (uint32_t)jp_cursor_unsigned(&image.tlv_descriptors, 4),
                        .is_indirect = true};
    if (!found->slot || found->slot >= ALL_SLOTS)
        return false;
    const uint8_t *variables = pthread_getspecific(found->slot);
    size_t size = variables ? (size_t)(image.tlv_template.end - image.tlv_template.at) : 0;
    for (; found->offset + sizeof value <= size; found->offset += sizeof value)
        if (memcmp(variables + found->offset, &value, sizeof value) == 0)
            return true;
    return false;
}

bool jp_local_find(const void *value, uintptr_t address, jp_local *found) {
    for (*found = (jp_local){0}; found->slot < ALL_SLOTS; found->slot++)
        if (pthread_getspecific(found->slot) == value)
            return true;
    return find_variable(value, address, found);
}

void jp_target_publish(const void *thread) {
    shown = thread;
}

const void *jp_target_published(const jp_target *target) {
    return block_offset ? jp_local_of(target, shown_at) : NULL;
}

/* Threads that end. Their memory is freed by the kernel or by whoever joins them, and suspension
 * stops neither. So each leaves a mark before that can begin. */

/* As in <pthread/introspection.h>. */
typedef void (*thread_hook)(unsigned event, pthread_t thread, void *stack, size_t size);
thread_hook pthread_introspection_hook_install(thread_hook hook);
enum { IS_ABOUT_TO_END = 3 };

static _Atomic thread_hook earlier_hook;

static void follow_threads(unsigned event, pthread_t thread, void *stack, size_t size) {
    if (event == IS_ABOUT_TO_END)
        pthread_setspecific(ending_slot, thread);
    thread_hook next = atomic_load(&earlier_hook);
    if (next)
        next(event, thread, stack, size);
}

static bool slot_holds(const jp_target *target, size_t slot, uintptr_t expected) {
    uintptr_t value;
    return jp_os_copy(target->block + slot * sizeof value, sizeof value, &value) &&
           value == expected;
}

/* The mark goes with the block, but a block that is another thread's by now has its port. */
bool jp_macos_is_intact(const jp_target *target) {
    return slot_holds(target, ending_slot, 0) && slot_holds(target, SLOT_OF_PORT, target->handle);
}

static bool find_shown(void) {
    static const uintptr_t decoy;
    const void *before = shown;
    shown = &decoy;
    bool is_found = find_variable(&decoy, (uintptr_t)find_shown, &shown_at);
    shown = before;
    return is_found;
}

JP_AT_LOAD(find_blocks) {
    jp_target self;
    if (!jp_macos_identify(pthread_mach_thread_np(pthread_self()), &self) ||
        !slot_holds(&self, SLOT_OF_SELF, (uintptr_t)pthread_self()) || !find_shown() ||
        pthread_key_create(&ending_slot, NULL) != 0 || !jp_macos_is_intact(&self))
        return;
    atomic_store(&earlier_hook, pthread_introspection_hook_install(follow_threads));
    block_offset = self.block - (uintptr_t)pthread_self();
}
