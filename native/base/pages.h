/* Memory straight from the system. Not for handlers. */
#ifndef JP_BASE_PAGES_H
#define JP_BASE_PAGES_H

#include <stddef.h>

#include "base/platform.h"

/* Zeroed pages that cost nothing until they are touched, or NULL. Release them with the same size.
 */
JP_EXPORT void *jp_pages_map(size_t size);
JP_EXPORT void jp_pages_unmap(void *memory, size_t size);

#endif
