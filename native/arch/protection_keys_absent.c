#include "arch/protection_keys.h"

void jp_keys_allow_reading(void) {
}
