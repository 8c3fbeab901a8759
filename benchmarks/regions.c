/* The registry at scale. Given a count and a path, it prints the seconds to register that many
 * regions while recording. Otherwise it prints, for each round, the ns to walk a stack with ten
 * generated frames among 10 regions and among 200,000. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "arch/capture.h"
#include "include/jitprof.h"
#include "os/os.h"
#include "registry/registry.h"
#include "unwind/unwind.h"

enum { ROUNDS = 15, MANY = 200000, CHAIN = 10, SLOT = 32, WALKS = 200000 };

static uint8_t *arena;
static jitprof_region *regions[MANY];
static double walk_ns;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void require(bool condition) {
    if (!condition) {
        fprintf(stderr, "the benchmark failed: %s\n", jitprof_error());
        exit(1);
    }
}

static void time_walks(void) {
    static jp_unwinder unwinder;
    static jp_step steps[64];
    extern void *__libc_stack_end;
    jp_stack stack = {.low = (uintptr_t)__libc_stack_end, .high = (uintptr_t)__libc_stack_end};
    jp_registers registers;
    jp_registers_capture(&registers);
    double began = now();
    for (int i = 0; i < WALKS; i++) {
        jp_memory memory = {.own = &stack, .probe = jp_os_is_readable};
        jp_walk walk = {.steps = steps, .capacity = JP_COUNT(steps)};
        unsigned ticket = jp_registry_enter();
        jp_unwind(&unwinder, &registers, &memory, &walk);
        jp_registry_leave(ticket);
        require(walk.end == JP_GAP_NONE && walk.count > CHAIN);
    }
    walk_ns = (now() - began) * 1e9 / WALKS;
}

/* Every slot holds a function. Ten of them, spread over the arena, call each other in turn. */
static void fill_arena(void) {
    arena = mmap(NULL, MANY * SLOT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t slot = 0; slot < MANY; slot++) {
        size_t next = slot + MANY / CHAIN;
        uintptr_t callee = next < MANY ? (uintptr_t)(arena + next * SLOT) : (uintptr_t)time_walks;
        /* push rax; movabs rax, callee; call rax; pop rcx; ret */
        uint8_t code[SLOT] = {0x50, 0x48, 0xb8, [11] = 0xff, 0xd0, 0x59, 0xc3};
        memcpy(code + 3, &callee, sizeof callee);
        memcpy(arena + slot * SLOT, code, SLOT);
    }
    require(mprotect(arena, MANY * SLOT, PROT_READ | PROT_EXEC) == 0);
}

static void open_regions(size_t count, size_t stride) {
    static const jitprof_rule rules[] = {{.code_offset = 0, .stack_offset = 8},
                                         {.code_offset = 1, .stack_offset = 16},
                                         {.code_offset = 14, .stack_offset = 8}};
    for (size_t i = 0; i < count; i++) {
        jitprof_code code = {.address = arena + i * stride * SLOT,
                             .size = SLOT,
                             .name = "generated",
                             .rules = rules,
                             .rule_count = JP_COUNT(rules)};
        require((regions[i] = jitprof_register_code(&code)) != NULL);
    }
}

static void close_regions(size_t count) {
    for (size_t i = 0; i < count; i++)
        jitprof_close_code(regions[i]);
}

/* In a new process, so that every size starts from the same empty heap. */
static void time_registering(size_t count, const char *path) {
    require(jitprof_start(&(jitprof_options){.path = path}) == 0);
    double began = now();
    open_regions(count, 1);
    printf("%f\n", now() - began);
    require(jitprof_stop() == 0);
}

static void time_unwinding(void) {
    jp_libraries_refresh();
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t count = CHAIN; count <= MANY; count *= MANY / CHAIN) {
            open_regions(count, MANY / count);
            ((void (*)(void))(uintptr_t)arena)();
            printf("%f%c", walk_ns, count == MANY ? '\n' : ' ');
            close_regions(count);
        }
    }
}

int main(int argc, char **argv) {
    fill_arena();
    if (argc == 3)
        time_registering(strtoul(argv[1], NULL, 10), argv[2]);
    else
        time_unwinding();
}
