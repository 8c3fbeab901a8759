#include "registry/library_description.h"

#include "base/bytes.h"
#include "os/os.h"

void jp_library_describe(const jp_library_code *code, jp_unlisted_library *out) {
    const jp_identity *identity = &code->identity;
    size_t path_size = strnlen(code->path, JP_LONGEST_PATH);
    uint8_t *end = jp_put_u64(out->description, code->address_in_file);
    end = jp_put_u64(end, identity->file_offset);
    end = jp_put_u64(end, jp_os_wall_ns());
    end = jp_put_u32(end, identity->is_build_id ? JP_LIBRARY_HAS_BUILD_ID : 0);
    end = jp_put_bytes(end, identity->bytes, identity->size);
    end = jp_put_bytes(end, code->path, path_size);

    /* The same file gets the same id wherever and however often it is loaded. */
    uint64_t hash = jp_hash(code->address_in_file, identity->bytes, identity->size);
    out->region = (jp_region){
        .start = code->start,
        .end = code->start + code->size,
        .id = jp_content_id(jp_hash(hash, code->path, path_size)),
        .lifetime = JP_UNLISTED,
        .layer = JP_LAYER_LIBRARIES,
        .source = JP_FROM_LIBRARY,
        .description = out->description,
        .description_size = (size_t)(end - out->description),
    };
}

jp_region *jp_library_copy(const jp_unlisted_library *described, enum jp_lifetime lifetime) {
    const jp_region *original = &described->region;
    jp_region *region = jp_region_new(original->description_size);
    if (region) {
        *region = *original;
        region->lifetime = lifetime;
        region->description = memcpy(region + 1, original->description, original->description_size);
    }
    return region;
}
