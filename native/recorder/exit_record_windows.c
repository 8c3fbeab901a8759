/* Windows tells exit handlers no status, and counts no children's time to set this one's against.
 */
#include "recorder/recorder.h"

void jp_exit_record_to(const char *path) {
    (void)path;
}
