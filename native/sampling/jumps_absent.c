/* Elsewhere, a guest frame that a jump has left is detected only by its native frame. */
#include "sampling/guest.h"

void jp_jumps_watch(void) {
}

void jp_jumps_watch_new_libraries(void) {
}
