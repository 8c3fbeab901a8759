/* What the Python package calls. cffi reads this file too, less its preprocessor lines.
 * None of it is for handlers. A result of type int is 0, an errno value or a refusal. */
#ifndef JP_BINDING_H
#define JP_BINDING_H

#include "platform.h"
#include "rule.h"
#include <stdbool.h>
#include <stddef.h>

enum jp_refusal {
    JP_ALREADY_RECORDING = -1,
    JP_NOT_A_RECORDING = -2,
    JP_NOT_A_REGULAR_FILE = -3,
    JP_FILE_IN_USE = -4,
    JP_NO_CLOCK = -5,
    JP_UNMAPPED = -6,
    JP_OVERLAP = -7,
    JP_BAD_CFI = -8,
};

/* Registering code */

typedef struct jp_image jp_image;
typedef struct jp_region jp_region;

/* Registering copies all of it. The rules are the rows, else the FDE, else read from the code. */
typedef struct {
    uintptr_t address;
    uint32_t size;
    const char *name, *file, *symbol; /* UTF-8; the last two may be NULL */
    int32_t first_line;               /* 0 if unknown */
    bool is_plumbing;
    bool was_found; /* by an adapter, so whatever its author registers wins */
    jp_image *image;
    const jp_row *rows;
    size_t row_count;
    const uint8_t *cie, *fde;
    size_t cie_size, fde_size;
    bool keeps_frame_pointer;
    int32_t body_offset; /* for derived rules; 0 if unknown */
} jp_code;

JP_EXPORT int jp_code_register(const jp_code *code, jp_region **region);
JP_EXPORT void jp_registry_remove(jp_region *region);
JP_EXPORT jp_image *jp_image_new(const uint8_t *bytes, size_t size);
JP_EXPORT void jp_image_release(jp_image *image);

/* Recording */

/* `path` is absolute. After `limit_ns`, unless that is 0, the recording ends by itself. */
JP_EXPORT int jp_recorder_start(const char *path, uint32_t rate, uint64_t limit_ns);

/* Returns the first failure to write, if there was one. */
JP_EXPORT int jp_recorder_stop(void);

/* Adds a record. Like the three after it, this does nothing unless a recording is running. */
JP_EXPORT void jp_recorder_add(uint16_t tag, const uint8_t *payload, size_t size);

/* Has a thread that has just started sampled now, not at the next round. */
JP_EXPORT void jp_recorder_notice_thread(void);

/* Ends the recorder's thread, and sampling with it, until it is brought back. */
JP_EXPORT void jp_recorder_suspend(void);
JP_EXPORT void jp_recorder_bring_back(void);

#endif
