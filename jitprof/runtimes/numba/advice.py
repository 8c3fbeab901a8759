"""What to tell a Numba user to change. A field in braces takes the user's own names."""

ADVICE = {
    "lines": "some Numba code has no lines: call jitprof.enable_lines() before it compiles,"
    " or use `jitprof run` without --no-recompile (docs/numba.md has the exceptions)",
    "no_lines": "this code has no lines: use `jitprof run` or jitprof.enable_lines()",
    "object_mode": "Compile it with @njit alone, and keep objmode blocks out of hot loops.",
    # Memory
    "loop_order": "Make the loop over {outer} the inner one, and the loop over {inner} the outer.",
    "transpose": "Store {array} so that {inner} runs along its contiguous axis.",
    "contiguous_signature": "Declare {array} as {contiguous} in the signature, and pass a"
    " contiguous array, such as np.ascontiguousarray gives.",
    "contiguous_copy": "Make {array} contiguous, with np.ascontiguousarray, or store it that way.",
    "false_sharing": "Accumulate in a local variable or array, and store into {array} once.",
    "subnormal": "Set values of {names} that fall below about {least} to zero.",
    # Vectors
    "wraparound": "If {index} is never negative, write {fixed}.",
    "reduction_order": 'Give {function} fastmath={{"reassoc"}}, so that LLVM may reorder {names}.',
    "nan_order": 'If no value is NaN, give {function} fastmath={{"nnan", "nsz"}}.',
    "division_check": 'Give {function} error_model="numpy"; dividing by zero then gives inf.',
    "bounds_check": "Once its indices are known to be right, compile {function} without"
    " boundscheck=True.",
    "recurrence_in_nest": "If the iterations over {outer} are independent, make that the inner"
    " loop, so that several values of {names} advance at once.",
    "recurrence": "Advance several independent series in the same loop, or shorten the chain of"
    " operations on {names}.",
    "aliasing": "Pass arrays that do not overlap or, to work in place, read and write through"
    " {array} alone.",
    "steady_element": "If the loop never writes {element}, read that into a variable before it.",
    "steady_row": "If the loop never changes {row}, copy that row before it, and read the copy.",
    "short_loop": "Make {bound} a constant, so that LLVM unrolls the loop, or make a longer loop"
    " the inner one.",
    # Calls
    "power": "Write {old} as {new}.",
    "variable_power": "If {exponent} is a whole number, pass it as an int.",
    "repeated_call": "{call} is the same for each {outer}: compute it into an array beforehand.",
    "math_call": "Call it less often, or replace {call} by a table, a recurrence or a polynomial,"
    " which LLVM can vectorize.",
    "hoist": "Allocate {name} once, before the loop.",
    "hoist_to_caller": "Allocate {name} once, in the caller, and pass it in.",
    "largest_buffer": "In place of {expression}, allocate the largest size once, and use a part.",
    "scalarize": "Compute {expression} element by element, in a loop over scalars.",
    "array_for_dict": "If the keys of {name} are integers in a small range, index an array with"
    " them. Otherwise sort the keys, or look each up only once.",
    "array_for_list": "Keep {name} in a NumPy array that is allocated once, with a count or"
    " offsets beside it.",
    "container_in_python": "Fill and read a typed container inside compiled code, or pass a NumPy"
    " array.",
    "reflected": "Pass a NumPy array: each call converts a Python list or set item by item.",
    # Threads
    "imbalance": "Interleave the iterations: `for lane in prange(64)`, and inside it"
    " `for {variable} in range({start}lane, {stop}, 64)`.",
    "uneven_work": "Divide the work into parts that take equally long.",
    "oversubscription": "Run at most {threads} in each process: set NUMBA_NUM_THREADS, or call"
    " numba.set_num_threads.",
    # Compiles. The `cache_miss_` topics end in `cache_obstacle`'s words, and start with evidence.
    "cache": "cache=True would save that in later runs; the compile view has the details.",
    "cache_miss_closure": "Its closure holds the compiled function {name}, which is part of the"
    " cache's key and differs in each run. Call {name} as a global.",
    "cache_miss_argument": "The type of {name} holds an address, which differs in each run. Call"
    " functions as globals, and pass arrays or tuples in place of a jitclass.",
    "cache_miss_address": "Its code holds an address: a global array of over 1 MB, a ctypes"
    " function or a thread count. Pass that as an argument.",
    "recompile_same": "Define {function} once, outside the code that repeats, and pass what"
    " changes as arguments.",
    "recompile_signatures": "Pass {function} the same types each time: convert its arguments, and"
    " use arrays in place of tuples whose length changes.",
}
