/* Stands in for `numba_parallel_for`, by which Numba's code starts a loop on any of its pools. */
#include "runtimes/numba/parallel_for.h"

#include "arch/capture.h"
#include "sampling/sampler.h"

typedef void (*loop_body)(char **arrays, size_t *dimensions, size_t *steps, void *data);
typedef void (*parallel_for)(loop_body body, char **arrays, size_t *dimensions, size_t *steps,
                             void *data, size_t inner_dimensions, size_t array_count,
                             int thread_count);

static _Atomic parallel_for pools_own; /* set before any code can call the stand-in */

/* It must end in a jump, so that the body has the frame whose place has been noted. */
JP_JUMPS_AT_END static void run_piece(char **arrays, size_t *dimensions, size_t *steps,
                                      void *data) {
    const jp_launch *launch = data;
    jp_thread_publish();
    JP_LAUNCH_BEGIN_CHUNK(launch);
    ((loop_body)launch->body)(arrays, dimensions, steps, launch->data);
}

static void launch_loop(loop_body body, char **arrays, size_t *dimensions, size_t *steps,
                        void *data, size_t inner_dimensions, size_t array_count, int thread_count) {
    jp_launch *launch = jp_launch_claim((void (*)(void))body, data, (uint32_t)thread_count);
    if (launch) {
        jp_registers_capture(&launch->registers);
        jp_launch_publish(launch);
    }
    pools_own(launch ? run_piece : body, arrays, dimensions, steps, launch ? launch : data,
              inner_dimensions, array_count, thread_count);
    if (launch)
        jp_launch_end(launch);
}

uintptr_t jp_numba_follow_launches(uintptr_t pools_parallel_for) {
    if (pools_parallel_for != (uintptr_t)launch_loop)
        pools_own = (parallel_for)pools_parallel_for;
    return (uintptr_t)launch_loop;
}
