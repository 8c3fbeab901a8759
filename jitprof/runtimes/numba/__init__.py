"""Numba on CPU."""

from jitprof.runtimes.numba import compile_events, mangling
from jitprof.runtimes.numba.advice import ADVICE
from jitprof.runtimes.numba.relaxations import edits_of
from jitprof.runtimes.table import FrameRole, Frames, Runtime

_INSTALLED = r"/(site|dist)-packages/numba/"
_FRONT_END = r"/numba/(core|experimental|np|typed)/"
# Its subpackages tell a checkout of Numba from a user's folder of that name.
_SOURCE = rf"{_INSTALLED}|{_FRONT_END}|/numba/(cpython|misc|parfors|stencils)/"

RUNTIME = Runtime(
    "Numba",
    {
        FrameRole.PLUMBING: [Frames(library=r"_dispatcher[-.]")],
        FrameRole.BUILTIN: [
            Frames(file=_SOURCE, kind="jit"),
            Frames("<numba |<destructor of ", file="^$", kind="jit"),
            Frames(library=r"(_helperlib|_nrt_python|_dynfunc|_box)\.", library_path="/numba/"),
        ],
        FrameRole.LIBRARY_CODE: [Frames(file=_INSTALLED)],
        FrameRole.COMPILE_CALL: [
            Frames(
                r"_CompilerLock\.__call__\.<locals>\._acquire_compile_lock$",
                file=r"numba/core/compiler_lock\.py$",
            ),
            Frames(
                r"(_DispatcherBase\._compile_for_args|(Dispatcher|Lifted(Loop|With))\.compile)$",
                file=r"numba/core/dispatcher\.py$",
            ),
            Frames(
                r"(UFuncDispatcher\.compile|UFuncBuilder\.build_ufunc"
                r"|_build_element_wise_ufunc_wrapper)$",
                file=r"numba/np/ufunc/ufuncbuilder\.py$",
            ),
        ],
        FrameRole.COMPILER_FRONT: [Frames(file=_FRONT_END)],
        FrameRole.POOL_SCHEDULER: [Frames(library=r"(omppool|tbbpool|workqueue)\.")],
        FrameRole.PARALLEL_LOOP: [Frames(r".*\.<parallel loop>$")],
        FrameRole.ALLOCATE: [Frames("NRT_(MemInfo_(alloc|new)|Allocate)|nrt_allocate")],
        FrameRole.FREE: [Frames("NRT_(MemInfo_(call_dtor|destroy)|dealloc|Free)")],
        # Its DLL exports none of those, and kernels call it for little else.
        FrameRole.UNNAMED_ALLOCATOR: [Frames(r"_nrt_python\.[\w.-]+\+0x")],
        FrameRole.ALLOCATE_WRAPPER: [Frames(r"_ol_array_allocate\.<locals>\.impl$")],
        FrameRole.REFCOUNT: [Frames("<numba (incref|decref)>$")],
        FrameRole.CONTAINER: [
            Frames("(?!in_seq)", file=r"/numba/(typed/|cpython/(listobj|setobj)\.py)"),
            Frames("numba_(dict|list|set)_"),
        ],
        FrameRole.DISPATCH: [
            Frames(library_path=r"/numba/_dispatcher\."),
            Frames("<Python entry of "),
        ],
        FrameRole.OBJECT_MODE: [Frames(r".*\.<objmode block>$")],
        FrameRole.OBJECT_WORK: [Frames("_?numba_unpickle")],
        FrameRole.ADAPTER_WRAPPER: [Frames(file="(^|/)jitprof/runtimes/numba/")],
        FrameRole.OWN_RECOMPILE: [Frames(r"_(Keeper|CacheHooks)\.recompile_for_lines$")],
    },
    compiler_package="numba",
    heap="numba",
    advice=ADVICE,
    symbol=r"B\d{1,2}v\d",  # the ABI tag that numbers each version of a function
    entry_symbol=mangling.PYTHON_ENTRY_PREFIX,
    readable_symbol=mangling.readable,
    ir_edits=edits_of,
    watch_compiles=compile_events.watch,
)
