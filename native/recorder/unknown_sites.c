#include "recorder/unknown_sites.h"

#include "base/bytes.h"
#include "base/records.h"

/* Sites and their nodes are numbered from 1, and linked by number. */
typedef struct {
    jp_unknown_site seen;
    uint64_t region_id; /* of the entry that has named it */
    uint32_t last_node, next_in_page;
    uint32_t newest; /* in the first site of some code: the one that takes its samples now */
} site;

typedef struct {
    uint32_t node, previous;
} site_node;

static site *site_at(const jp_unknown_sites *all, uint32_t number) {
    return (site *)all->sites.bytes + number - 1;
}

static uint32_t new_site(jp_unknown_sites *all, const jp_code_window *window, jp_moment moment) {
    uint32_t number = (uint32_t)(all->sites.size / sizeof(site)) + 1;
    if (number > JP_MOST_UNKNOWN_SITES)
        return 0;
    jp_buffer_add(&all->sites, &(site){.seen = {*window, moment, moment, .naming = JP_UNNAMED}},
                  sizeof(site));
    if (all->sites.failed)
        return 0;
    uint32_t first = jp_table_intern(&all->by_page, window->address / JP_PAGE, 0, number);
    if (first != number) {
        site_at(all, number)->next_in_page = site_at(all, first)->next_in_page;
        site_at(all, first)->next_in_page = number;
    }
    return number;
}

uint32_t jp_unknown_sites_add(jp_unknown_sites *all, const jp_evidence *evidence,
                              uintptr_t address) {
    jp_code_window window = jp_evidence_at(evidence, address).window;
    uint64_t hash = jp_hash(window.start, window.bytes, sizeof window.bytes);
    uint32_t first = jp_table_find(&all->by_code, address, hash);
    uint32_t number = first ? site_at(all, first)->newest : 0;
    /* A name is for the samples up to then. */
    if (!number || site_at(all, number)->seen.naming != JP_UNNAMED) {
        if (!(number = new_site(all, &window, evidence->moment)))
            return 0;
        site_at(all, jp_table_intern(&all->by_code, address, hash, number))->newest = number;
    }
    jp_unknown_site *seen = &site_at(all, number)->seen;
    if (evidence->moment.time < seen->first.time)
        seen->first = evidence->moment;
    if (evidence->moment.time > seen->last.time)
        seen->last = evidence->moment;
    return number;
}

void jp_unknown_sites_add_node(jp_unknown_sites *all, uint32_t number, uint32_t node) {
    site *owner = site_at(all, number);
    jp_buffer_add(&all->nodes, &(site_node){node, owner->last_node}, sizeof(site_node));
    if (!all->nodes.failed)
        owner->last_node = (uint32_t)(all->nodes.size / sizeof(site_node));
}

static void write_name(jp_unknown_sites *all, const site *named, const jp_region *entry) {
    const site_node *nodes = (const site_node *)all->nodes.bytes;
    size_t begun = jp_record_begin(&all->records, JP_TAG_LATE_NAME), count = 0;
    jp_buffer_add_number(&all->records, entry->id, 8);
    jp_buffer_add_number(&all->records, named->seen.window.address - entry->start, 4);
    for (uint32_t at = named->last_node; at; at = nodes[at - 1].previous)
        count++;
    jp_buffer_add_number(&all->records, count, 4);
    for (uint32_t at = named->last_node; at; at = nodes[at - 1].previous)
        jp_buffer_add_number(&all->records, nodes[at - 1].node, 4);
    jp_record_end(&all->records, begun);
}

bool jp_unknown_sites_name(jp_unknown_sites *all, const jp_region *entry) {
    bool has_named = false;
    for (uintptr_t page = entry->start / JP_PAGE; page <= (entry->end - 1) / JP_PAGE; page++) {
        for (uint32_t number = jp_table_find(&all->by_page, page, 0); number;) {
            site *each = site_at(all, number);
            enum jp_match match = jp_late_names->match(&each->seen, entry);
            if (match == JP_CONFLICT)
                jp_unknown_sites_withdraw(all, each->region_id);
            if (match == JP_MATCH) {
                write_name(all, each, entry);
                each->region_id = entry->id;
                has_named = true;
            }
            number = each->next_in_page;
        }
    }
    return has_named;
}

void jp_unknown_sites_withdraw(jp_unknown_sites *all, uint64_t region_id) {
    jp_record_add(&all->records, JP_TAG_WITHDRAWN, &region_id, sizeof region_id);
}

void jp_unknown_sites_free(jp_unknown_sites *all) {
    jp_buffer_free(&all->sites);
    jp_buffer_free(&all->nodes);
    jp_buffer_free(&all->records);
    jp_table_free(&all->by_code);
    jp_table_free(&all->by_page);
}
