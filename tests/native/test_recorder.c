/* The whole core at once: threads register, run and close code while recordings start and stop. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "live/control.h"
#include "os/os.h"
#include "recorder/recorder.h"
#include "registry/generated_code.h"
#include "registry/registry.h"
#include "require.h"
#include "sampling/ring.h"

static atomic_bool is_done;

static void *churn(void *unused) {
    /* push rbx; again: dec edi; jnz again; pop rbx; ret */
    static const uint8_t count_down[] = {0x53, 0xff, 0xcf, 0x75, 0xfc, 0x5b, 0xc3};
    uint8_t *page = mmap(NULL, JP_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, count_down, sizeof count_down);
    REQUIRE(mprotect(page, JP_PAGE, PROT_READ | PROT_EXEC) == 0);
    while (!atomic_load(&is_done)) {
        jp_image *image = jp_image_new(count_down, sizeof count_down);
        jitprof_inlined range = {1, 5, &(jitprof_call){7, 1}, 1};
        jitprof_code code = {.address = page,
                             .size = sizeof count_down,
                             .name = "churn",
                             .inlined = &range,
                             .inlined_count = 1};
        jitprof_region *region = jp_code_register(&code, &(jp_code_extras){.image = image});
        REQUIRE(region && !jitprof_register_code(&code));
        jp_image_release(image);
        jitprof_push(7);
        ((void (*)(int))(uintptr_t)page)(100000);
        REQUIRE(jitprof_update_code(region, &code) == 0);
        ((void (*)(int))(uintptr_t)page)(100000);
        jitprof_pop();
        jitprof_close_code(region);
    }
    return unused;
}

static void count_frames(const jitprof_stack *stack, void *count) {
    for (size_t i = 0; i < stack->frame_count; i++)
        *(size_t *)count += strlen(stack->frames[i].name) > 0;
}

static void test_regions_come_and_go_while_they_are_sampled(void) {
    char path[4096];
    REQUIRE(getcwd(path, sizeof path - 32));
    strcat(path, "/churn.jitprof");
    size_t frames = 0;
    pthread_t threads[3];
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int round = 0; round < 6; round++) {
        REQUIRE(jp_recorder_start(path, 10000, 0, true) == 0);
        REQUIRE(jp_recorder_start(path, 10000, 0, true) == JP_ALREADY_RECORDING);
        for (uint64_t until = jp_os_process_cpu_ns() + 200000000; jp_os_process_cpu_ns() < until;)
            usleep(10000);
        jp_background_suspend();
        if (round % 2)
            jp_background_resume();
        REQUIRE(jp_recorder_stop() == 0);
        REQUIRE(jitprof_poll(count_frames, &frames) > 0);
        REQUIRE(jitprof_dump_stack(0, count_frames, &frames) == 0);
    }
    atomic_store(&is_done, true);
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        pthread_join(threads[i], NULL);

    static char recording[1 << 20];
    FILE *file = fopen(path, "rb");
    size_t size = fread(recording, 1, sizeof recording, file);
    fclose(file);
    REQUIRE(frames > 0 && memmem(recording, size, "churn", 5));
}

static void count_in_order(void *next, uint32_t tag, const void *message, size_t size) {
    REQUIRE(tag == ++*(uint32_t *)next && size == tag * 997 % 50000 + 1);
    REQUIRE(((const uint8_t *)message)[0] == (uint8_t)tag);
    REQUIRE(((const uint8_t *)message)[size - 1] == (uint8_t)tag);
}

static void test_a_full_ring_refuses_and_loses_nothing_it_took(void) {
    static jp_ring ring;
    uint32_t written = 0, read = 0;
    for (int lap = 0; lap < 20; lap++) {
        uint8_t *message;
        for (size_t size; size = (written + 1) * 997 % 50000 + 1,
                          (message = jp_ring_reserve(&ring, written + 1, size));) {
            memset(message, (uint8_t)++written, size);
            jp_ring_commit(&ring);
        }
        jp_ring_drain(&ring, count_in_order, &read);
        REQUIRE(read == written);
    }
    REQUIRE(written > 500);
}

static void test_a_full_table_forgets_rather_than_grows(void) {
    jp_table table = {0};
    for (uint32_t key = 1; key <= 2000000; key++) {
        REQUIRE(jp_table_intern(&table, key, 7, key) == key);
        REQUIRE(key > 1000 || jp_table_intern(&table, 1, 7, 99) == 1);
    }
    REQUIRE(table.count < 500000 && jp_table_intern(&table, 1, 7, 99) == 99);
    jp_table_free(&table);
}

int main(void) {
    test_regions_come_and_go_while_they_are_sampled();
    test_a_full_ring_refuses_and_loses_nothing_it_took();
    test_a_full_table_forgets_rather_than_grows();
}
