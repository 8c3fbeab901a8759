/* Misuses a ring, which may have one producer at a time, for ThreadSanitizer to report. */
#include <pthread.h>

#include "sampling/ring.h"

static jp_ring ring;

static void *produce(void *unused) {
    jp_ring_reserve(&ring, 1, 8);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, produce, NULL);
    produce(NULL);
    pthread_join(thread, NULL);
}
