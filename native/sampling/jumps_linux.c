/* A call that a jump has left can be made again, and its native frame then looks as it did before.
 * So only the jump itself can tell that the guest frames inside it have ended. */
#include "sampling/guest.h"

#include <errno.h>
#include <string.h>

#include "arch/setjmp_linux.h"
#include "base/publish.h"
#include "os/os.h"
#include "patch/interpose_linux.h"
#include "registry/libraries.h"
#include "registry/registry.h"

enum {
    SETJMP_BSD, /* these three have the numbers of their hooks */
    SETJMP,
    SIGSETJMP,
    LONGJMP,
    LONGJMP_BSD,
    SIGLONGJMP,
    LONGJMP_CHECKED,
    SET_IP,
    BEGIN_CATCH,
    IMPORT_COUNT,
};

static jp_import imports[IMPORT_COUNT];

/* longjmp */

static uintptr_t pointer_guard; /* with which glibc mangles the pointers in a jmp_buf */

/* Only assembly calls it, which link-time optimisation does not see. */
__attribute__((used)) void *jp_jumps_before_setjmp(uintptr_t sp, uintptr_t address, int number) {
    jp_guest_note_setjmp(sp, address);
    return imports[number].original;
}

#define LONGJMP_HOOK(name, import)                                                                 \
    static void name(jmp_buf buffer, int value) {                                                  \
        jp_jump_target target = jp_setjmp_target(buffer);                                          \
        jp_guest_note_longjmp(target.sp ^ pointer_guard, target.address ^ pointer_guard);          \
        ((void (*)(jmp_buf, int))imports[import].original)(buffer, value);                         \
    }

LONGJMP_HOOK(hook_longjmp, LONGJMP)
LONGJMP_HOOK(hook_longjmp_bsd, LONGJMP_BSD)
LONGJMP_HOOK(hook_siglongjmp, SIGLONGJMP)
LONGJMP_HOOK(hook_longjmp_checked, LONGJMP_CHECKED)

JP_NOINLINE static jp_jump_target where_called(void) {
    return (jp_jump_target){JP_CALLERS_SP, jp_without_signature(JP_RETURN_ADDRESS)};
}

/* False if this libc keeps its buffers in another way. */
JP_NOINLINE static bool learn_pointer_guard(void) {
    enum { REACH = 256 };
    jmp_buf buffer;
    _setjmp(buffer);
    jp_jump_target here = where_called(), kept = jp_setjmp_target(buffer);
    pointer_guard = kept.sp ^ here.sp;
    return here.address - (kept.address ^ pointer_guard) + REACH < 2 * REACH;
}

/* Exceptions, by the Itanium C++ ABI */

/* The "CFA" of an unwinder's context is its frame's own stack pointer. */
static uintptr_t (*sp_of)(void *context);
static int (*walk_stack)(int (*visit)(void *context, void *data), void *data);

/* A personality routine calls it to choose where the exception lands. */
static void hook_set_ip(void *context, uintptr_t address) {
    jp_guest_note_unwinding(sp_of(context));
    ((void (*)(void *, uintptr_t))imports[SET_IP].original)(context, address);
}

static int move_to_callers_sp(void *context, void *data) {
    enum { GO_ON = 0, STOP = 4 };
    uintptr_t *sp = data;
    if (sp_of(context) <= *sp)
        return GO_ON;
    *sp = sp_of(context);
    return STOP;
}

/* `sp` is that of one of this thread's frames. */
static uintptr_t end_of_frame(uintptr_t sp) {
    uintptr_t end = sp;
    walk_stack(move_to_callers_sp, &end);
    return end == sp ? UINTPTR_MAX : end;
}

static bool may_be_in_try(uintptr_t call) {
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(call);
    jp_fde fde;
    bool is_outside = region && region->source == JP_FROM_LIBRARY &&
                      jp_region_is_present(region, &(jp_memory){.own = &(jp_stack){0},
                                                                .probe = jp_os_is_readable}) &&
                      jp_region_find_fde(region, call, &fde) && jp_cfi_is_outside_try(&fde, call);
    jp_registry_leave(ticket);
    return !is_outside;
}

/* By now, destructors have popped what they will. */
static void *hook_begin_catch(void *exception) {
    int saved_errno = errno;
    jp_guest_note_catch(&(jp_catcher){JP_CALLERS_SP, jp_without_signature(JP_RETURN_ADDRESS),
                                      end_of_frame, may_be_in_try});
    errno = saved_errno;
    return ((void *(*)(void *))imports[BEGIN_CATCH].original)(exception);
}

/* Installing the hooks */

/* These names are macros, or stand for one another under _FORTIFY_SOURCE. */
void libc_setjmp_bsd(void) __asm__("setjmp");
void libc_longjmp(void) __asm__("longjmp");
void libc_longjmp_bsd(void) __asm__("_longjmp");
void libc_siglongjmp(void) __asm__("siglongjmp");
void libc_longjmp_checked(void) __asm__("__longjmp_chk");

static void prepare_imports(void) {
    imports[SET_IP] = (jp_import){"_Unwind_SetIP", hook_set_ip, NULL};
    imports[BEGIN_CATCH] = (jp_import){"__cxa_begin_catch", hook_begin_catch, NULL};
    if (!learn_pointer_guard())
        return;
    imports[SETJMP_BSD] = (jp_import){"setjmp", jp_setjmp_hook_0, libc_setjmp_bsd};
    imports[SETJMP] = (jp_import){"_setjmp", jp_setjmp_hook_1, _setjmp};
    imports[SIGSETJMP] = (jp_import){"__sigsetjmp", jp_setjmp_hook_2, __sigsetjmp};
    imports[LONGJMP] = (jp_import){"longjmp", hook_longjmp, libc_longjmp};
    imports[LONGJMP_BSD] = (jp_import){"_longjmp", hook_longjmp_bsd, libc_longjmp_bsd};
    imports[SIGLONGJMP] = (jp_import){"siglongjmp", hook_siglongjmp, libc_siglongjmp};
    imports[LONGJMP_CHECKED] =
        (jp_import){"__longjmp_chk", hook_longjmp_checked, libc_longjmp_checked};
}

/* Hooks may be reading the variable, so it is written only if its library has been loaded anew. */
static void update(void *variable, void *value) {
    if (value && *(void **)variable != value)
        *(void **)variable = value;
}

/* With two unwinders in the process, nothing says which of them a library would bind to. */
static void find_unwinder(jp_import wanted[IMPORT_COUNT]) {
    void *get_cfa = jp_imports_only_definition("_Unwind_GetCFA");
    void *backtrace = jp_imports_only_definition("_Unwind_Backtrace");
    update(&sp_of, get_cfa);
    update(&walk_stack, backtrace);
    for (int i = SET_IP; i <= BEGIN_CATCH; i++) {
        wanted[i].original =
            get_cfa && backtrace ? jp_imports_only_definition(wanted[i].name) : NULL;
        update(&imports[i].original, wanted[i].original);
    }
}

static _Atomic uint64_t watched_loads; /* 0 until the first call; it orders nothing */

void jp_jumps_watch(void) {
    int saved_errno = errno;
    for (uint64_t loads; (loads = jp_imports_load_count()) != atomic_load(&watched_loads);) {
        jp_import wanted[IMPORT_COUNT];
        jp_libraries_refresh(); /* for may_be_in_try */
        jp_os_lock(JP_LOCK_CODE);
        if (!imports[SET_IP].name)
            prepare_imports();
        memcpy(wanted, imports, sizeof imports);
        find_unwinder(wanted);
        jp_os_unlock(JP_LOCK_CODE);
        jp_publish_for_hook();
        if (jp_imports_redirect_everywhere(wanted, IMPORT_COUNT, loads))
            atomic_store(&watched_loads, loads);
    }
    errno = saved_errno;
}

void jp_jumps_watch_new_libraries(void) {
    if (atomic_load(&watched_loads))
        jp_jumps_watch();
}
