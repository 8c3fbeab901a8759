/* The core's own heap. glibc reserves 64 MB of address space for each thread that calls malloc,
 * which a program under RLIMIT_AS would lack. So the linker sends the core's calls here, and the
 * core calls nothing in the C library that allocates on its own threads. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "os/os.h"

enum {
    LARGEST_SMALL = 64 << 10, /* a larger block is a mapping of its own */
    CHUNK_BYTES = 512 << 10,
    CLASS_COUNT = 64,
};

typedef struct header {
    _Alignas(16) size_t size; /* with the header */
    struct header *next_free;
} header;

/* The lock nests inside all of jp_os_lock's. */
static struct {
    pthread_mutex_t lock;
    header *free[CLASS_COUNT];
    uint8_t *chunk;
    size_t chunk_left;
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void) {
    pthread_mutex_lock(&heap.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&heap.lock);
}

/* Rounds the size up to one of four steps between powers of two, and returns that step's list. */
static header **class_of(size_t *size) {
    size_t last = (*size < 65 ? 65 : *size) - 1;
    unsigned shift = jp_highest_bit(last) - 2;
    *size = ((last >> shift) + 1) << shift;
    return &heap.free[4 * shift + (last >> shift & 3)];
}

static header *take_small(size_t *size) {
    header **list = class_of(size);
    lock();
    header *block = *list;
    if (!block && heap.chunk_left < *size)
        heap.chunk_left = (heap.chunk = jp_pages_map(CHUNK_BYTES)) ? CHUNK_BYTES : 0;
    if (block)
        *list = block->next_free;
    else if (heap.chunk_left >= *size)
        block = (header *)(heap.chunk + (heap.chunk_left -= *size));
    unlock();
    return block;
}

static size_t with_header(size_t size) {
    return size < SIZE_MAX / 2 ? size + sizeof(header) : SIZE_MAX / 2;
}

void *__wrap_malloc(size_t wanted) {
    size_t size = with_header(wanted);
    header *block = size <= LARGEST_SMALL ? take_small(&size) : jp_pages_map(size);
    if (!block)
        return NULL;
    block->size = size;
    return block + 1;
}

void __wrap_free(void *bytes) {
    if (!bytes)
        return;
    header *block = (header *)bytes - 1;
    size_t size = block->size;
    if (size > LARGEST_SMALL) {
        jp_pages_unmap(block, size);
        return;
    }
    header **list = class_of(&size);
    lock();
    block->next_free = *list;
    *list = block;
    unlock();
}

void *__wrap_calloc(size_t count, size_t each) {
    size_t size = each && count > SIZE_MAX / each ? SIZE_MAX : count * each;
    void *bytes = __wrap_malloc(size);
    return bytes && with_header(size) <= LARGEST_SMALL ? memset(bytes, 0, size) : bytes;
}

void *__wrap_realloc(void *bytes, size_t wanted) {
    if (!bytes)
        return __wrap_malloc(wanted);
    header *block = (header *)bytes - 1;
    size_t size = with_header(wanted);
    if (block->size > LARGEST_SMALL && size > LARGEST_SMALL) {
        block = mremap(block, block->size, size, MREMAP_MAYMOVE);
        if (block == MAP_FAILED)
            return NULL;
        block->size = size;
        return block + 1;
    }
    void *moved = __wrap_malloc(wanted);
    if (moved) {
        memcpy(moved, bytes, (block->size < size ? block->size : size) - sizeof *block);
        __wrap_free(bytes);
    }
    return moved;
}

char *__wrap_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = __wrap_malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* Before any other fork handler is registered, so that they may all allocate. */
__attribute__((constructor(101))) static void prepare_heap_for_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}
