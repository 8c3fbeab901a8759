"""A program that compiles every kind of function that Numba has, and saves each object file.

Usage: numba_corpus.py OUTPUT. That file gets a pickled list of the objects, oldest first.
"""

import math
import pickle
import sys
from collections import namedtuple

import numba
import numpy as np
from numba import cfunc, guvectorize, jit, njit, prange, stencil, vectorize
from numba.core.registry import cpu_target
from numba.experimental import jitclass
from numba.extending import overload, register_jitable
from numba.typed import Dict, List

objects = []
cpu_target.target_context.codegen()._engine.set_object_cache(
    lambda module, data: objects.append(data), lambda module: None
)

VECTOR = np.linspace(1.0, 2.0, 8)
SINGLES = VECTOR.astype(np.float32)
INTEGERS = np.arange(1, 9)
MATRIX = np.arange(1.0, 17.0).reshape(4, 4)
Point = namedtuple("Point", "x y")


def called(*arguments, **options):
    def compile_and_call(function):
        compiled = njit(**options)(function)
        compiled(*arguments)
        return compiled

    return compile_and_call


# Short functions, as the text of an expression, by the arguments that they take.
EXPRESSIONS = {
    (1.5, 2.5): """
        a + b * a; a / b; a // b; a % b; a ** b; a ** 3; divmod(a, b); abs(a - b); min(a, b)
        round(a); int(a) << 2; a if a > b else -b; a < b < 2 * a; math.sqrt(a); math.exp(-a * b)
        math.log1p(a); math.sin(a) * math.cos(a); math.atan2(a, b); math.hypot(a, b)
        math.floor(a); math.isnan(a); math.erf(a); math.copysign(a, b); complex(a, b) * 1j
        np.float32(a) * b; Point(a, b).y; (a, b)[int(a)]; np.sign(a); np.logaddexp(a, b)
        math.tanh(a); math.ceil(a * b); math.ldexp(a, 3); math.isfinite(a / b); np.fmod(a, b)
        math.degrees(a); math.gamma(a); np.minimum(a, b)
    """,
    (12, 5): """
        a // b; a % b; a ** b; a ^ b | a & b; a >> b; ~a; a / b; math.gcd(a, b); max(a, b, 7)
        np.uint8(a) + np.int16(b); a in (1, b, 3); len(range(a, b, -2)); bool(a) and not b
        [a, b][1]; [i * b for i in range(a)][-1]; a in {b, 1}; np.zeros(a); np.arange(a)
    """,
    (1 + 2j, 3 - 1j): "a * b; a / b; abs(a); a.conjugate() + b; a ** 2; a == b",
    ("jit", "t"): "len(a); a == b; a.startswith(b); a + b",
    (0, 1, "arrays"): """
        a.sum(); a.mean(); a.min(); a.argmax(); a.prod(); a.copy(); a[::-1][0]; a[1:3]; a + b
        a * b - 2 * a; np.sqrt(a) / b; a > b; (a > 1.5).any(); np.cumsum(a); a.astype(np.int32)
        a.reshape(2, 4).T; np.empty_like(a); a.view(np.int64); a[a.size - 1]; np.dot(a, b)
    """,
}
# The body of a loop over `a` that updates `s`. Each has its own options and array.
LOOPS = """
    s += a[i]; s += a[i] * a[i]; s = max(s, a[i]); a[i] = a[i] * 2 + 1; s += a[i] / (i + 1)
    s += a[i] if a[i] > 1 else -1; s += math.sqrt(a[i]); a[i] = a[i - 1] + s; s *= a[i] % 3
"""
LOOP_SETUPS = [
    (VECTOR, {}),
    (SINGLES, {"fastmath": True, "error_model": "numpy"}),
    (INTEGERS, {"nogil": True}),
    (MATRIX[:, 0], {"boundscheck": True}),
]


def items(text):
    return [item.strip() for item in text.replace("\n", ";").split(";") if item.strip()]


def define(body, arguments, **options):
    name = f"case_{len(objects)}"
    namespace = {"__name__": __name__, "math": math, "np": np, "Point": Point}
    parameters = ", ".join("ab"[: len(arguments)])
    exec(compile(f"def {name}({parameters}):\n {body}", __file__, "exec"), namespace)
    called(*arguments, **options)(namespace[name])


for arguments, expressions in EXPRESSIONS.items():
    for expression in items(expressions):
        define(f"return {expression}", (VECTOR, VECTOR) if "arrays" in arguments else arguments)
for array, options in LOOP_SETUPS:
    for statement in items(LOOPS):
        body = f"s = a[0]\n for i in range(len(a)):\n  {statement}\n return s"
        define(body, (array.copy() if array.flags.contiguous else array,), **options)


@called(MATRIX, MATRIX, MATRIX.copy(), fastmath=True)
def matrix_product(a, b, out):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


@called(27)
def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n & 1 else n // 2
        steps += 1
    return steps


@called(INTEGERS)
def interpreter(code):
    x = 0
    for op in code:
        if op == 0:
            x += 3
        elif op == 1:
            x *= 5
        elif op == 2:
            x ^= 9
        elif op == 3:
            x -= op * x
        elif op == 4:
            continue
        elif op == 5:
            break
    return x


@njit("int64(int64)")
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@called(1)
def raises(n):
    if n < 0:
        raise ValueError("negative", n)
    assert n < 100
    return n


@called(1)
def catches(n):
    try:
        return raises(-n)
    except Exception:
        return 0


@called(3)
def typed_dict(n):
    squares = Dict.empty(numba.int64, numba.float64)
    for i in range(n):
        squares[i] = i * i
    return squares.get(1, 0.0)


@called(3)
def typed_list(n):
    numbers = List.empty_list(numba.int64)
    numbers.append(n)
    return numbers[0]


@called(VECTOR)
def generator(a):
    for i, x in enumerate(a):
        yield i * x


@called(VECTOR)
def consumer(a):
    total = 0.0
    for x in generator(a):
        total += x
    return total


@njit(inline="always")
def pasted(x):
    return x * x + 1


@register_jitable
def jitable(x):
    return x - 1


def overloaded(x):
    raise NotImplementedError


@overload(overloaded)
def overload_it(x):
    return lambda x: 2 * x


@called(VECTOR)
def with_helpers(a):
    def closure(x):
        return x + a[0]

    return pasted(a[1]) + jitable(a[2]) + overloaded(a[3]) + closure(a[4]) + collatz(7)


@called(None)
def optional(a, scale=2.0):
    return scale if a is None else a


@cfunc("float64(float64, float64)")
def callback(x, y):
    return x / y + pasted(y)


@called(callback)
def first_class(function):
    return function(1.0, 2.0)


@jitclass([("x", numba.float64), ("history", numba.float64[::1])])
class Particle:
    def __init__(self, x):
        self.x = x
        self.history = np.zeros(4)

    def move(self, step):
        self.x += step
        self.history[0] = self.x

    @property
    def energy(self):
        return self.x * self.x


Particle(1.0).move(2.0)


@vectorize(["float64(float64, float64)", "int64(int64, int64)"])
def ufunc(x, y):
    return x * y + 1


@vectorize(["float32(float32)"], target="parallel", fastmath=True)
def parallel_ufunc(x):
    return x * x


@guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
def running_total(a, out):
    total = 0.0
    for i in range(len(a)):
        total += a[i]
        out[i] = total


@stencil
def smooth(a):
    return (a[-1] + a[0] + a[1]) / 3


@called(VECTOR)
def with_stencil(a):
    return smooth(a)


@called(MATRIX, parallel=True, fastmath=True)
def parallel_rows(a):
    total = 0.0
    for i in prange(len(a)):
        for j in range(a.shape[1]):
            total += pasted(a[i, j])
    return total


@called(VECTOR, parallel=True)
def parallel_expression(a):
    return np.sum(np.sin(a) * a + 1)


@called(VECTOR, INTEGERS)
def ufuncs_of_scalars(a, counts):
    total = 0.0
    for i in range(len(a)):
        total += np.tanh(np.exp(np.cos(a[i]))) * np.sign(counts[i]) + np.power(a[i], 0.5)
    return total


@called(3)
def with_objmode(n):
    with numba.objmode(x="int64"):
        x = len(str(n))
    return x + n


@jit(forceobj=True)
def with_lifted_loop(n):
    total = len([object()])
    for i in range(n):
        total += i
    return total


with_lifted_loop(3)

with open(sys.argv[1], "wb") as file:
    pickle.dump(objects, file)
