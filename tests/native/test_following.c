/* A runtime writes its perf map while several threads follow it and review their samples. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "registry/registry.h"
#include "require.h"
#include "runtimes/perf_files/perf_files.h"

enum { ENTRIES = 400, SLOTS = 8, SIZE = 16, FOLLOWERS = 3 };

static uint8_t code[SLOTS][SIZE];
static atomic_bool is_written;
static atomic_uint rounds;

static void review_unknown_code(void) {
    jp_sample *sample = calloc(1, sizeof *sample + sizeof(jp_frame) + sizeof(jp_evidence));
    REQUIRE(sample);
    *sample = (jp_sample){.count = 1, .has_evidence = true};
    sample->frames[0] = jp_unknown_code_frame((uintptr_t)code);
    *(jp_evidence *)(sample->frames + 1) = (jp_evidence){.moment.time = UINT64_MAX, .count = 1};
    jp_announced_review(sample);
    free(sample);
}

static void *follow(void *unused) {
    while (!is_written) {
        unsigned round = rounds++;
        if (round % 16 == 0)
            review_unknown_code();
        else if (round % 2)
            jp_announced_follow();
        else
            jp_announced_catch_up(false);
    }
    return unused;
}

int main(void) {
    char path[64], name[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    REQUIRE(map);
    memset(code, 0xc3, sizeof code);
    pthread_t followers[FOLLOWERS];
    for (int i = 0; i < FOLLOWERS; i++)
        REQUIRE(pthread_create(&followers[i], NULL, follow, NULL) == 0);
    for (int entry = 0; entry < ENTRIES; entry++) {
        fprintf(map, "%p %x entry %d\n", (void *)code[entry % SLOTS], SIZE, entry);
        fflush(map);
        for (unsigned before = rounds; rounds == before;)
            usleep(10);
    }
    is_written = true;
    for (int i = 0; i < FOLLOWERS; i++)
        pthread_join(followers[i], NULL);
    jp_announced_catch_up(false);
    fclose(map);
    unlink(path);
    for (int entry = ENTRIES - SLOTS; entry < ENTRIES; entry++) {
        const jp_region *region = jp_registry_find((uintptr_t)code[entry % SLOTS]);
        snprintf(name, sizeof name, "entry %d", entry);
        REQUIRE(region && strcmp(region->annotations->name, name) == 0);
    }
}
