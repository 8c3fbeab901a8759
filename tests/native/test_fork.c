/* What a forked child does about the state that it has copied. */
#include <sys/wait.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/os.h"
#include "require.h"

static int before[2], after[2], kept, seen;

static void read_state(void) {
    jp_os_lock(JP_LOCK_HEAP); /* which the fork has held */
    seen = before[1] + after[1];
    jp_os_unlock(JP_LOCK_HEAP);
}

JP_ZERO_ON_FORK(before);
JP_CALL_ON_FORK(read_state);
JP_ZERO_ON_FORK(after);

static void test_a_child_calls_its_functions_and_then_zeroes_its_state(void) {
    before[1] = after[1] = kept = 7;
    pid_t child = fork();
    if (!child)
        _exit(seen == 14 && !before[1] && !after[1] && kept == 7 ? 0 : 1);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    REQUIRE(!seen && before[1] == 7 && after[1] == 7);
}

int main(void) {
    test_a_child_calls_its_functions_and_then_zeroes_its_state();
}
