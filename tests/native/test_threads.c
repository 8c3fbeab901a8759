/* Every entry point at once, from threads that are being sampled. It is written for
 * ThreadSanitizer, so the test's own atomics are relaxed: they must not order anything. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "live/control.h"
#include "os/memory.h"
#include "os/os.h"
#include "recorder/recorder.h"
#include "recorder/worker.h"
#include "require.h"
#include "runtimes/numba/parallel_for.h"

#define RELAXED_LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

enum { GUEST = 7, LAUNCHER = 8, PIECE = 9, WRAPPED = 10, SPINS = 20000, POOL_SIZE = 2 };

static atomic_bool is_done;
static _Atomic uint64_t samples_in[WRAPPED + 1], samples_under_a_launch;

/* ThreadSanitizer holds a signal back until the thread's next atomic operation. */
JP_NOINLINE static void spin(void) {
    for (int i = 0; i < SPINS / 10 && !RELAXED_LOAD(is_done); i++)
        continue;
}

/* push rbx; call rdi; pop rbx; ret */
static const uint8_t CALLS_BACK[] = {0x53, 0xff, 0xd7, 0x5b, 0xc3};

static intptr_t read_hooks_data(const jitprof_registers *at, jitprof_saved *saved, void *data) {
    (void)at, (void)saved;
    return *(intptr_t *)data;
}

static void replace_code(void) {
    static _Thread_local uint8_t *page;
    if (!page) {
        page = mmap(NULL, JP_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(page, CALLS_BACK, sizeof CALLS_BACK);
        REQUIRE(mprotect(page, JP_PAGE, PROT_READ | PROT_EXEC) == 0);
    }
    void (*run)(void (*)(void)) = (void (*)(void (*)(void)))(uintptr_t)page;
    jitprof_code code = {.address = page, .size = sizeof CALLS_BACK, .name = "replaced"};
    jitprof_region *region = jitprof_register_code(&code);
    REQUIRE(region);
    run(spin);

    intptr_t *answer = malloc(sizeof *answer);
    *answer = JITPROF_NOT_MINE;
    code.hook = read_hooks_data;
    code.hook_data = answer;
    REQUIRE(jitprof_update_code(region, &code) == 0);
    run(spin);
    jitprof_close_code(region);
    free(answer);
}

static void push_guests(void) {
    uint64_t fresh = jitprof_new_function_id();
    jitprof_state before = jitprof_set_state(jitprof_state_named(fresh % 2 ? "odd" : "even"));
    jitprof_push(GUEST);
    jitprof_push(fresh);
    jitprof_set_line(3);
    spin();
    REQUIRE(jitprof_define_function(fresh, "late", "guest.lang", 1) == 0);
    void *wrapped = jitprof_make_trampoline(WRAPPED, (void *)(uintptr_t)spin, 0, 0);
    ((void (*)(void))(uintptr_t)wrapped)();
    REQUIRE(jitprof_close_trampoline(wrapped) == 0);
    jitprof_pop();
    jitprof_pop();
    jitprof_set_state(before);
}

/* A pool like Numba's. Each launching thread has workers of its own. */

typedef void (*loop_body)(char **, size_t *, size_t *, void *);
typedef void (*parallel_for)(loop_body, char **, size_t *, size_t *, void *, size_t, size_t, int);

typedef struct {
    loop_body body;
    void *data;
    sem_t has_work, has_finished;
} pool;

static parallel_for launch;

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *serve(void *context) {
    pool *pool = context;
    while (wait_for(&pool->has_work), pool->body) {
        pool->body(NULL, NULL, NULL, pool->data);
        sem_post(&pool->has_finished);
        spin(); /* its samples look for a launch that is ending */
    }
    return NULL;
}

static void run_on_pool(loop_body body, char **arrays, size_t *dimensions, size_t *steps,
                        void *data, size_t inner_dimensions, size_t array_count, int count) {
    (void)inner_dimensions, (void)array_count;
    pool *pool = (void *)arrays;
    pool->body = body;
    pool->data = data;
    for (int i = 0; i < count; i++)
        sem_post(&pool->has_work);
    if (body) {
        body(arrays, dimensions, steps, data);
        for (int i = 0; i < count; i++)
            wait_for(&pool->has_finished);
    }
}

static void piece(char **arrays, size_t *dimensions, size_t *steps, void *data) {
    (void)arrays, (void)dimensions, (void)steps, (void)data;
    jitprof_push(PIECE);
    spin();
    jitprof_pop();
}

static void launch_loops(void) {
    pool pool = {0};
    pthread_t workers[POOL_SIZE];
    sem_init(&pool.has_work, 0, 0);
    sem_init(&pool.has_finished, 0, 0);
    for (int i = 0; i < POOL_SIZE; i++)
        REQUIRE(pthread_create(&workers[i], NULL, serve, &pool) == 0);
    for (int round = 0; round < 300 && !RELAXED_LOAD(is_done); round++) {
        jitprof_push(LAUNCHER);
        jitprof_set_line(round);
        launch(piece, (char **)&pool, NULL, NULL, NULL, 0, 0, POOL_SIZE);
        jitprof_pop();
    }
    run_on_pool(NULL, (char **)&pool, NULL, NULL, NULL, 0, 0, POOL_SIZE);
    for (int i = 0; i < POOL_SIZE; i++)
        pthread_join(workers[i], NULL);
}

static void tally(const jitprof_stack *stack, void *unused) {
    (void)unused;
    uint64_t outer = 0;
    for (const jitprof_frame *frame = stack->frames; frame < stack->frames + stack->frame_count;
         frame++) {
        REQUIRE(*frame->name);
        if (frame->kind != JITPROF_FRAME_VIRTUAL || frame->function_id > WRAPPED)
            continue;
        atomic_fetch_add_explicit(&samples_in[frame->function_id], 1, memory_order_relaxed);
        if (outer == LAUNCHER && frame->function_id == PIECE)
            atomic_fetch_add_explicit(&samples_under_a_launch, 1, memory_order_relaxed);
        outer = frame->function_id;
    }
}

static void steer(void) {
    jitprof_pause();
    jp_recorder_add(JP_COUNT(samples_in) << 8, (const uint8_t *)"unknown", 7);
    jitprof_resume();
    jp_recorder_flush_soon();
    jp_recorder_notice_thread();
    jitprof_poll(tally, NULL);
    REQUIRE(jitprof_dump_stack(0, tally, NULL) == 0);
    usleep(3000);
}

static void *repeat(void *job) {
    while (!RELAXED_LOAD(is_done))
        ((void (*)(void))(uintptr_t)job)();
    return NULL;
}

/* Two threads do this at once, so either may stop, or suspend, what the other started. */
static void record(void) {
    static _Atomic unsigned rounds;
    unsigned round = atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed);
    uint32_t options = JP_IS_POLLED | (round & 2 ? JP_IN_WALL_MODE : 0);
    int result = jp_recorder_start("threads.jitprof", 10000, round % 5 ? 0 : 30000000, options);
    REQUIRE(result == 0 || result == JP_ALREADY_RECORDING);
    usleep(60000);
    jp_background_suspend();
    jp_background_resume();
    usleep(60000);
    REQUIRE(jp_recorder_stop() == 0);
}

static bool has_seen_everything(void) {
    return RELAXED_LOAD(samples_in[GUEST]) >= 20 && RELAXED_LOAD(samples_under_a_launch) >= 20;
}

/* It runs for two seconds of CPU time, or for as many as its argument says. */
int main(int argument_count, char **arguments) {
    launch = (parallel_for)jp_numba_follow_launches((uintptr_t)run_on_pool);
    void (*const jobs[])(void) = {replace_code, push_guests, launch_loops, steer, record};
    pthread_t threads[2 * JP_COUNT(jobs)];
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, repeat, (void *)(uintptr_t)jobs[i / 2]) == 0);
    uint64_t until = (uint64_t)(argument_count > 1 ? atoi(arguments[1]) : 2) * JP_NS_PER_SECOND;
    while (jp_os_process_cpu_ns() < until || !has_seen_everything()) {
        REQUIRE(jp_os_process_cpu_ns() < 20 * until);
        usleep(20000);
    }
    atomic_store_explicit(&is_done, true, memory_order_relaxed);
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}
