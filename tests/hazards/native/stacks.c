/* Stacks that are small, foreign or wrongly described. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "work.h"

enum { PAGE = 4096, STACK_BYTES = 32 << 10, PAINT = 0xa5 };

static uint8_t *between_guards(size_t size) {
    uint8_t *pages = mmap(NULL, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, size, PROT_READ | PROT_WRITE);
    return memset(pages + PAGE, PAINT, size);
}

/* Wrong unwind records. Each function fills rbp and its frame with `junk`, and counts down. */

#define LIAR(name, claim)                                                                          \
    void name(uintptr_t junk, long count);                                                         \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function;" #name ":"          \
            ".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"            \
            "push %rdi; push %rdi; mov %rdi, %rbp;" claim ";"                                      \
            "1: dec %rsi; jnz 1b;"                                                                 \
            "pop %rdi; pop %rdi; pop %rbp; ret; .cfi_endproc;"                                     \
            ".size " #name ", . - " #name "; .popsection")

LIAR(lies_of_rbp, ".cfi_def_cfa %rbp, 16");
LIAR(lies_of_size, ".cfi_def_cfa_offset 8");
LIAR(lies_of_no_size, ".cfi_def_cfa_offset 0");
LIAR(lies_of_huge_size, ".cfi_def_cfa_offset 0x40000000");
LIAR(lies_by_expression, ".cfi_escape 0x0f, 3, 0x76, 0, 0x06"); /* the CFA is *rbp */

void *tell_lies(void *unused) {
    void (*liars[])(uintptr_t, long) = {lies_of_rbp, lies_of_size, lies_of_no_size,
                                        lies_of_huge_size, lies_by_expression};
    static uintptr_t loop[2] = {(uintptr_t)loop};
    uint8_t *page = between_guards(PAGE);
    uintptr_t junk[] = {0,
                        0xbad,
                        UINTPTR_MAX - 7,
                        1ul << 47,
                        (uintptr_t)page - 8,
                        (uintptr_t)page + PAGE - 12,
                        (uintptr_t)loop,
                        (uintptr_t)tell_lies};
    for (double until = cpu_time() + 0.3; cpu_time() < until;)
        for (size_t i = 0; i < sizeof liars / sizeof *liars; i++)
            for (size_t j = 0; j < sizeof junk / sizeof *junk; j++)
                liars[i](junk[j], 1000000);
    return unused;
}

void tell_lies_on_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, tell_lies, NULL);
    pthread_join(thread, NULL);
}

/* Small stacks */

static volatile int is_in_place, must_end;
static uint8_t *volatile stack_pointer;
static uint8_t *stack;
static size_t room;

/* It calls nothing, so whatever is written below it is a signal's doing. */
OWN_FRAME void stand_still(void) {
    __asm__ volatile("mov %%rsp, %0" : "=r"(stack_pointer));
    for (is_in_place = 1; !must_end;) {
    }
}

OWN_FRAME void fill_stack(int unused) {
    volatile uint8_t filler[(uint8_t *)__builtin_frame_address(0) - stack - room];
    filler[0] = !unused;
    stand_still();
    (void)filler[0];
}

static void *on_own_stack(void *unused) {
    fill_stack(0);
    return unused;
}

OWN_FRAME void *on_alternate_stack(void *unused) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = fill_stack, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
    return unused;
}

static void do_nothing(int signal) {
    (void)signal;
}

static void let_run(pthread_t thread, int milliseconds) {
    clockid_t clock;
    pthread_getcpuclockid(thread, &clock);
    for (struct timespec ran = {0}; ran.tv_sec * 1000 + ran.tv_nsec / 1000000 < milliseconds;
         clock_gettime(clock, &ran))
        usleep(10000);
    must_end = 1;
    pthread_join(thread, NULL);
}

/* Runs a thread that has `bytes_left` of its stack, and interrupts it with an empty handler.
 * Returns how many of them any signal used. */
size_t run_nearly_full(int is_alternate, size_t bytes_left, int milliseconds) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    stack = between_guards(STACK_BYTES);
    room = bytes_left;
    is_in_place = must_end = 0;
    if (!is_alternate)
        pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    /* All are blocked, so that ours does not come on top of it. */
    struct sigaction empty = {.sa_handler = do_nothing};
    sigfillset(&empty.sa_mask);
    sigaction(SIGUSR1, &empty, NULL);
    pthread_create(&thread, &attributes, is_alternate ? on_alternate_stack : on_own_stack, NULL);
    while (!is_in_place)
        usleep(1000);
    pthread_kill(thread, SIGUSR1);
    let_run(thread, milliseconds);
    uint8_t *lowest = stack;
    while (*lowest == PAINT)
        lowest++;
    return stack_pointer - lowest;
}

static pthread_t crowded;
static sem_t may_fill;

static void *fill_when_told(void *is_busy) {
    sem_wait(&may_fill);
    if (is_busy)
        burn(0.1);
    return on_own_stack(NULL);
}

/* Starts a thread that will have `bytes_left` of its stack from the next call to the one after. */
void start_crowded(size_t bytes_left, long is_busy) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    stack = memset(between_guards(STACK_BYTES), 0, STACK_BYTES);
    room = bytes_left;
    is_in_place = must_end = 0;
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    sem_init(&may_fill, 0, 0);
    pthread_create(&crowded, &attributes, fill_when_told, (void *)is_busy);
}

void fill_crowded(void) {
    sem_post(&may_fill);
    while (!is_in_place)
        usleep(1000);
}

void end_crowded(int milliseconds) {
    let_run(crowded, milliseconds);
}

static void work_deep_in_handler(int unused) {
    volatile uint8_t frame[room];
    for (size_t at = room; at--;)
        frame[at] = !unused;
    burn(0.05);
    (void)frame[0];
}

/* Runs a handler with SA_ONSTACK that needs `bytes`, with an alternate stack unless its size is 0.
 */
void handle_deeply(size_t bytes, size_t size) {
    room = bytes;
    if (size)
        sigaltstack(&(stack_t){.ss_sp = between_guards(size), .ss_size = size}, NULL);
    struct sigaction action = {.sa_handler = work_deep_in_handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR2);
}

/* Stacks that come and go */

static ucontext_t outside, inside;

OWN_FRAME void in_context(void) {
    for (;;) {
        for (volatile int i = 0; i < 3000; i++) {
        }
        swapcontext(&inside, &outside);
    }
}

OWN_FRAME void switch_contexts(void) {
    for (double until = cpu_time() + 0.4; cpu_time() < until;) {
        getcontext(&inside);
        inside.uc_stack = (stack_t){.ss_sp = between_guards(STACK_BYTES), .ss_size = STACK_BYTES};
        makecontext(&inside, in_context, 0);
        for (volatile int turns = 0; turns < 100; turns++)
            swapcontext(&outside, &inside);
        munmap((uint8_t *)inside.uc_stack.ss_sp - PAGE, STACK_BYTES + 2 * PAGE);
    }
}

static void *volatile handlers_frame;

static void note_frame(int signal) {
    (void)signal;
    handlers_frame = __builtin_frame_address(0);
}

/* As a coroutine library does to get onto a new stack. */
void *frame_of_a_handler_on(void *memory, size_t size) {
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = size}, &old);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note_frame, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
    sigaltstack(&old, NULL);
    return handlers_frame;
}
