/* Windows gives exit handlers no status, and has no total of children's time to compare with. */
#include "recorder/recorder.h"

void jp_exit_record_to(const char *path) {
    (void)path;
}
