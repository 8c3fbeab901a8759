/* The linker sends the core's calls of qsort here, since glibc's allocates. See allocator_linux.c.
 */
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t size;
    int (*compare)(const void *, const void *);
    char *spare;
} sorting;

static void merge_sort(const sorting *sort, char *items, size_t count) {
    if (count < 2)
        return;
    size_t size = sort->size, half = count / 2;
    char *right = items + half * size, *end = items + count * size;
    merge_sort(sort, items, half);
    merge_sort(sort, right, count - half);
    if (sort->compare(right - size, right) <= 0)
        return;
    char *left = memcpy(sort->spare, items, half * size), *left_end = left + half * size;
    for (char *out = items; left < left_end; out += size) {
        char **least = right < end && sort->compare(right, left) < 0 ? &right : &left;
        memcpy(out, *least, size);
        *least += size;
    }
}

void __wrap_qsort(void *items, size_t count, size_t size,
                  int (*compare)(const void *, const void *)) {
    sorting sort = {size, compare, malloc(count / 2 * size + 1)};
    if (sort.spare)
        merge_sort(&sort, items, count);
    else /* glibc can sort in place, and passes on a third argument that `compare` ignores */
        qsort_r(items, count, size, (__compar_d_fn_t)(void (*)(void))compare, NULL);
    free(sort.spare);
}
