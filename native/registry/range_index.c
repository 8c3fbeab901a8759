#include "registry/range_index.h"

#include <stdlib.h>

#include "base/bytes.h"

struct jp_range_node {
    uintptr_t start, end; /* copied, so that a search touches nodes only */
    jp_region *region;
    jp_range_link next[];
};

static jp_range_node *follow(jp_range_link *link) {
    return atomic_load_explicit(link, memory_order_acquire);
}

/* The first node that ends after `address`. `before` gets the link that leads there, by level. */
static jp_range_node *search(jp_range_index *index, uintptr_t address, jp_range_link **before) {
    jp_range_link *links = index->first;
    jp_range_node *node = NULL;
    for (int level = JP_RANGE_LEVELS - 1; level >= 0; level--) {
        while ((node = follow(&links[level])) && node->end <= address)
            links = node->next;
        if (before)
            before[level] = &links[level];
    }
    return node;
}

jp_region *jp_range_find(jp_range_index *index, uintptr_t start, uintptr_t end) {
    jp_range_node *node = search(index, start, NULL);
    return node && node->start < end ? node->region : NULL;
}

static int height_of(const jp_region *region) {
    int height = 1;
    for (uint64_t bits = jp_mix(region->start); height < JP_RANGE_LEVELS && !(bits & 3); bits >>= 2)
        height++;
    return height;
}

jp_range_node *jp_range_node_for(jp_region *region) {
    jp_range_node *node = malloc(sizeof *node + (size_t)height_of(region) * sizeof node->next[0]);
    if (node)
        *node = (jp_range_node){region->start, region->end, region};
    return node;
}

void jp_range_insert(jp_range_index *index, jp_range_node *node) {
    int height = height_of(node->region);
    jp_range_link *before[JP_RANGE_LEVELS];
    search(index, node->start, before);
    /* Bottom up: a reader that finds the node at one level goes on through those below. */
    for (int level = 0; level < height; level++) {
        atomic_init(&node->next[level], follow(before[level]));
        atomic_store_explicit(before[level], node, memory_order_release);
    }
}

jp_range_node *jp_range_remove(jp_range_index *index, const jp_region *region) {
    jp_range_link *before[JP_RANGE_LEVELS];
    jp_range_node *node = search(index, region->start, before);
    for (int level = height_of(region) - 1; level >= 0; level--)
        atomic_store_explicit(before[level], follow(&node->next[level]), memory_order_release);
    return node;
}
