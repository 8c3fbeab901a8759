/* Regions by address: a skip list with one writer at a time and any number of lock-free readers. */
#ifndef JP_REGISTRY_RANGE_INDEX_H
#define JP_REGISTRY_RANGE_INDEX_H

#include "registry/region.h"

/* Each level has a quarter of the nodes of the one below, so this serves 16 million regions. */
enum { JP_RANGE_LEVELS = 12 };

typedef struct jp_range_node jp_range_node;

/* Storing a link publishes the node and its region to readers (release, then acquire). */
typedef _Atomic(jp_range_node *) jp_range_link;

typedef struct {
    jp_range_link first[JP_RANGE_LEVELS];
} jp_range_index;

/* The first region that overlaps [start, end), or NULL. Handler-safe. */
jp_region *jp_range_find(jp_range_index *index, uintptr_t start, uintptr_t end);

/* NULL when out of memory. */
jp_range_node *jp_range_node_for(jp_region *region);

/* The node's region must overlap no other. */
void jp_range_insert(jp_range_index *index, jp_range_node *node);

/* Returns the node, for the caller to free() once no reader can be on it. */
jp_range_node *jp_range_remove(jp_range_index *index, const jp_region *region);

#endif
