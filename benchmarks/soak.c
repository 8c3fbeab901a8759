/* The native half of the soak. Every function whose name starts with `c_` is in its call graph. */
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "clocks/signal_linux.h"
#include "include/jitprof.h"

#define OWN_FRAME __attribute__((noipa))

enum { TURNS = 20000, PAGE = 4096 };

#include "clocks/signal_linux.h"

void c_catch(void);

/* Samples beyond the profiler's highest rate */

static long interval_ns;

void set_interval(long ns) {
    interval_ns = ns;
}

/* A timer on the wall clock interrupts the calling thread, and the handler takes it for its own. */
timer_t start_timer(void) {
    struct sigevent notice = {.sigev_notify = SIGEV_THREAD_ID,
                              .sigev_signo = JP_SIGNAL,
                              .sigev_value = jp_signal_value(JP_SIGNAL_SAMPLES, 1)};
    notice._sigev_un._tid = gettid();
    timer_t timer;
    struct itimerspec times = {{0, interval_ns}, {0, interval_ns}};
    if (timer_create(CLOCK_MONOTONIC, &notice, &timer) || timer_settime(timer, 0, &times, NULL))
        abort();
    return timer;
}

void stop_timer(timer_t timer) {
    timer_delete(timer);
}

/* Scenarios */

OWN_FRAME void c_spin(int turns) {
    for (volatile int turn = 0; turn < turns; turn++)
        continue;
}

OWN_FRAME void c_call_back(void (*callback)(void), int count) {
    while (count--)
        callback();
}

OWN_FRAME static void c_allocate(void) {
    static uint32_t dice = 1;
    void *volatile blocks[200];
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        dice = dice * 1664525 + 1013904223;
        blocks[i] = malloc(1 + (dice >> (i % 50 ? 22 : 14)));
    }
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
}

OWN_FRAME static void c_backtrace(void) {
    void *addresses[32];
    for (int i = 0; i < 20; i++)
        backtrace(addresses, 32);
}

/* The two libraries take turns at the same address, and their frames differ in size. */
static const char *plugin_paths[2];

static inline __attribute__((always_inline)) void run_plugin(int which, const char *name) {
    void *library = dlopen(plugin_paths[which], RTLD_NOW);
    if (!library)
        abort();
    ((void (*)(void (*)(int), int))dlsym(library, name))(c_spin, TURNS);
    dlclose(library);
}

OWN_FRAME static void c_load_small(void) {
    run_plugin(0, "c_small_plugin");
}

OWN_FRAME static void c_load_large(void) {
    run_plugin(1, "c_large_plugin");
}

/* So do two generated functions: sub rsp, n; mov rax, rdi; mov edi, esi; call rax; add rsp, n; ret
 */
static inline __attribute__((always_inline)) void run_generated(uint8_t frame, const char *name) {
    const uint8_t bytes[] = {0x48, 0x83, 0xec, frame, 0x48, 0x89, 0xf8,  0x89,
                             0xf7, 0xff, 0xd0, 0x48,  0x83, 0xc4, frame, 0xc3};
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, bytes, sizeof bytes);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    jitprof_code code = {.address = page, .size = sizeof bytes, .name = name};
    jitprof_region *region = jitprof_register_code(&code);
    if (!region)
        abort();
    ((void (*)(void (*)(int), int))page)(c_spin, 3 * TURNS);
    jitprof_close_code(region);
    munmap(page, PAGE);
}

OWN_FRAME static void c_generate_small(void) {
    run_generated(8, "small_code");
}

OWN_FRAME static void c_generate_large(void) {
    run_generated(72, "large_code");
}

/* While it spins, its CFI says that the frame is found from rbp, which holds junk. */
void c_wrong_cfi(long turns, uintptr_t junk);
__asm__(".pushsection .text\n"
        ".globl c_wrong_cfi\n"
        ".type c_wrong_cfi, @function\n"
        "c_wrong_cfi: .cfi_startproc\n"
        "    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "    mov %rsi, %rbp; .cfi_def_cfa_register rbp\n"
        "1:  dec %rdi; jnz 1b\n"
        "    pop %rbp; .cfi_def_cfa rsp, 8; .cfi_restore rbp\n"
        "    ret; .cfi_endproc\n"
        ".size c_wrong_cfi, . - c_wrong_cfi\n"
        ".popsection");

OWN_FRAME void c_mislead(void) {
    uintptr_t on_stack[] = {1, 2, 3, 4};
    const uintptr_t junk[] = {0, 0xbad, -8, (uintptr_t)&interval_ns, (uintptr_t)on_stack};
    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++)
        c_wrong_cfi(TURNS / 4, junk[i]);
}

OWN_FRAME static void *c_short_thread(void *unused) {
    timer_t timer = start_timer();
    c_spin(5 * TURNS);
    c_mislead();
    stop_timer(timer);
    return unused;
}

OWN_FRAME void c_run_short_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, c_short_thread, NULL) || pthread_join(thread, NULL))
        abort();
}

static atomic_long own_signals;

OWN_FRAME static void c_on_signal(int number) {
    (void)number;
    c_spin(2 * TURNS);
    own_signals++;
}

/* Returns how many have come so far. */
long use_own_signals(int is_on) {
    struct timeval interval = {0, is_on ? 4000 : 0};
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = c_on_signal, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){interval, interval}, NULL);
    return own_signals;
}

int start_and_stop(const char *path, int count) {
    for (; count > 0; count--) {
        if (jitprof_start(&(jitprof_options){.path = path, .rate = 10000}))
            return -1;
        c_spin(TURNS);
        if (jitprof_stop())
            return -1;
    }
    return 0;
}

/* A thread that Python knows nothing of */

static pthread_t native_thread;
static atomic_bool is_wanted;

OWN_FRAME static void *c_native_thread(void *unused) {
    timer_t timer = start_timer();
    while (is_wanted) {
        c_load_small();
        c_load_large();
        c_generate_small();
        c_generate_large();
        for (int i = 0; i < 4; i++) {
            c_allocate();
            c_backtrace();
            c_catch();
        }
        c_mislead();
    }
    stop_timer(timer);
    return unused;
}

void start_native_thread(const char *small_plugin, const char *large_plugin) {
    plugin_paths[0] = small_plugin;
    plugin_paths[1] = large_plugin;
    is_wanted = true;
    if (pthread_create(&native_thread, NULL, c_native_thread, NULL))
        abort();
}

void stop_native_thread(void) {
    is_wanted = false;
    pthread_join(native_thread, NULL);
}
