/* A range of code, its unwind rules, and what a recording says of it. Immutable once added. */
#ifndef JP_REGISTRY_REGION_H
#define JP_REGISTRY_REGION_H

#include <stdatomic.h>

#include "base/format.h"
#include "include/jitprof.h"
#include "tables/cfi/cfi.h"

/* A copy of an object file, shared by the regions in it. */
typedef struct jp_image jp_image;

/* The first returns one reference, or NULL when out of memory; without `bytes`, the caller fills
 * the image. The second drops one, and takes NULL. Not for handlers. */
JP_EXPORT jp_image *jp_image_new(const uint8_t *bytes, size_t size);
JP_EXPORT void jp_image_release(jp_image *image);

/* Private from here on: Python does not see the rest. */

struct jp_image {
    _Atomic size_t references; /* the last release orders all use before the free */
    uint64_t id;
    size_t size;
    uint8_t bytes[];
};

/* What the author of a region has said about its source. It lives as long as the region. */
typedef struct {
    const char *name, *file, *symbol, *signature; /* all but the first may be NULL */
    int first_line;
    bool is_plumbing;
    bool is_function; /* its frame is the virtual function below, as a trampoline's is */
    uint64_t function_id;
    const jitprof_line *lines;
    size_t line_count;
    const jitprof_inlined *inlined;
    size_t inlined_count;
} jp_annotations;

enum jp_lifetime {
    JP_PERMANENT,  /* a library that came with the process */
    JP_UNLOADABLE, /* a library that may be gone before the registry is updated */
    JP_REGISTERED, /* generated code, alive until its owner closes it */
    JP_LIFETIME_COUNT,
    JP_UNLISTED =
        JP_LIFETIME_COUNT, /* a library that a handler has found, and good for that sample only */
};

/* Where regions of different layers overlap, the earlier layer hides the later. */
enum jp_layer {
    JP_LAYER_STATED,   /* code that its author registered */
    JP_LAYER_FOUND,    /* code that an adapter found */
    JP_LAYER_BUILTINS, /* announced code that may lie inside its runtime's library */
    JP_LAYER_LIBRARIES,
    JP_LAYER_ANNOUNCED, /* code from a perf map or a jitdump, which never report its end */
    JP_LAYER_ARENAS,    /* where a runtime's next announced code will be */
    JP_LAYER_COUNT,
};

enum jp_rule_source {
    JP_FROM_ROWS,
    JP_FROM_FDES,
    JP_FROM_HOOK,
    JP_FROM_LIBRARY,
    JP_FROM_RUNTIME, /* an adapter's own analysis of the code */
};

/* Bytes of a library that distinguish it from another one loaded at the same address. */
typedef struct {
    uintptr_t address; /* 0 where the loader reports each unloading beforehand */
    uintptr_t words[2];
} jp_fingerprint;

/* As jp_region_find_rule. Handler-safe. */
struct jp_region;
typedef jp_rule (*jp_rule_finder)(const struct jp_region *region, uintptr_t address,
                                  bool interrupted);

typedef struct jp_region {
    uintptr_t start, end;
    uint64_t id; /* its name in recordings */
    enum jp_lifetime lifetime;
    enum jp_layer layer;
    enum jp_rule_source source;
    union {
        struct {
            jp_row *rows; /* owned */
            size_t count;
        } table;
        struct {
            jp_fde *fdes; /* owned, and sorted */
            size_t count;
        } cfi;
        struct {
            jitprof_offset_hook ask;
            void *data;
        } hook;
        jp_rule_finder find_rule;
        struct {
            jp_cfi_tables tables;
            jp_fingerprint fingerprint;
            const struct jp_table_format *format; /* NULL for .eh_frame_hdr */
            uintptr_t base;                       /* what that format's addresses count from */
        } library;
    };
    jitprof_frames_hook read_frames; /* or NULL */
    void *frames_data;
    const jp_annotations *annotations; /* of registered code */
    const uint8_t *description;        /* of a library: its record, after the two ids */
    size_t description_size;
    jp_image *image;                /* a reference, or NULL */
    struct jp_region *next_retired; /* these two are the registry's, after a removal */
    void *retired_node;
} jp_region;

/* Not for handlers. These return NULL when out of memory. */

/* A zeroed region with a new id, followed by `extra` bytes for whatever it points to. */
JP_EXPORT jp_region *jp_region_new(size_t extra);

/* For one that is not in the registry. It frees the rules and releases the image too. */
void jp_region_free(jp_region *region);

/* Adds a reference, unless `image` is NULL, and returns `image`. */
jp_image *jp_image_retain(jp_image *image);

/* Handler-safe. */

/* Another system's unwind tables, translated into DWARF's entries and rows. It has the next two
 * functions. */
typedef struct jp_table_format {
    bool (*find_fde)(const jp_region *library, uintptr_t address, jp_fde *fde);
    const jp_cfi_row *(*find_row)(const jp_region *library, const jp_fde *fde, uintptr_t address,
                                  bool interrupted, jp_rule_scratch *scratch);
} jp_table_format;

/* The entry of the function that holds the address. */
JP_EXPORT bool jp_region_find_fde(const jp_region *region, uintptr_t address, jp_fde *fde);

/* That entry's row at the address, inside `scratch`; NULL if it has none. */
const jp_cfi_row *jp_region_find_row(const jp_region *region, const jp_fde *fde, uintptr_t address,
                                     bool interrupted, jp_rule_scratch *scratch);

/* `address` is the interrupted instruction, or else the last byte of a call. */
jp_rule jp_region_find_rule(const jp_region *region, uintptr_t address, bool interrupted,
                            jp_rule_scratch *scratch);

/* A library's rule as its machine code alone shows it. */
jp_rule jp_region_rule_from_code(const jp_region *region, uintptr_t address, bool interrupted,
                                 jp_rule_scratch *scratch);

/* False for a library that has been unloaded. */
bool jp_region_is_present(const jp_region *region, jp_memory *memory);

#endif
