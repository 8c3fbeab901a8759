/* The unknown code that one recording has sampled, kept for announcements that come later. It
 * starts zeroed. Not for handlers. */
#ifndef JP_RECORDER_UNKNOWN_SITES_H
#define JP_RECORDER_UNKNOWN_SITES_H

#include "base/hash_table.h"
#include "sampling/code_source.h"

typedef struct {
    jp_buffer sites, nodes;
    jp_table by_code, by_page; /* both lead to the first such site */
    jp_buffer records;         /* its owner writes them after the nodes, and sets the size to 0 */
} jp_unknown_sites;

enum { JP_MOST_UNKNOWN_SITES = 1 << 17 }; /* 20 MB */

/* Counts a sample of unknown code, and returns its site's number, or 0 if there is no room. */
uint32_t jp_unknown_sites_add(jp_unknown_sites *sites, const jp_evidence *evidence,
                              uintptr_t address);

/* The node stands for the site, and is to be named with it. */
void jp_unknown_sites_add_node(jp_unknown_sites *sites, uint32_t site, uint32_t node);

/* Names the sites that the entry is of, and says whether there were any. */
bool jp_unknown_sites_name(jp_unknown_sites *sites, const jp_region *entry);

/* Makes all the samples of a region unknown code. */
void jp_unknown_sites_withdraw(jp_unknown_sites *sites, uint64_t region_id);

void jp_unknown_sites_free(jp_unknown_sites *sites);

#endif
