"""JAX on CPU. Importing it is slow, so all of these share one run."""

import importlib.util
import json
from types import SimpleNamespace

import pytest

import jitprof
from support.programs import command, run_program
from support.stacks import assert_complete, assert_share, names, samples, under

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")

SOURCE = """
    import json, sys, time
    import jax, numpy as np
    import jitprof

    def churn(x):
        for _ in range(60):
            x = 3.9 * x * (1.0 - x)
        return x

    def heavy(x):
        return churn(x)

    def light(x):
        return churn(x)

    def compiled(function):
        return jax.jit(function).lower(x).compile()

    def outcome(function):
        return function.as_text(), np.asarray(function(x)).tobytes()

    x = jax.device_put(np.linspace(0.1, 0.9, 500_000, dtype="float32"))
    outcomes, functions = [], []
    for profiler in (None, jitprof.Profiler("compiling.jitprof")):
        jax.clear_caches()
        if profiler:
            profiler.start()
        functions = [compiled(heavy), compiled(light)]
        if profiler:
            profiler.stop()
        outcomes.append(outcome(functions[0]))

    seconds = [0.0, 0.0]
    with jitprof.Profiler("running.jitprof"):
        while sum(seconds) < 1:
            for which in (0, 0, 0, 1):
                before = time.process_time()
                functions[which](x).block_until_ready()
                seconds[which] += time.process_time() - before
    print(json.dumps({"share": seconds[0] / sum(seconds), "is_same": outcomes[0] == outcomes[1]}))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    printed = json.loads(run_program(folder, SOURCE, env={"JAX_PLATFORMS": "cpu"}))
    profiles = {name: jitprof.load(folder / f"{name}.jitprof") for name in ("compiling", "running")}
    kernels = [each for each in profiles["running"].functions if each.kind == "jit"]
    return SimpleNamespace(folder=folder, kernels=kernels, **printed, **profiles)


def test_kernels_are_named_after_their_functions_and_have_their_true_shares(run):
    heavy, light = run.kernels
    assert heavy.name.startswith("heavy.<")
    assert heavy.name.endswith("fusion>")
    assert light.name == heavy.name.replace("heavy", "light")
    assert heavy.file.endswith("program.py")
    assert light.first_line == heavy.first_line + 3
    in_heavy, in_light = (under(run.running.stacks, each.name) for each in run.kernels)
    assert_share(in_heavy, in_heavy + in_light, run.share)


def test_stacks_on_the_pools_threads_are_whole(run):
    assert_complete(run.running.stacks, at_least=0.99)
    for stack in under(run.running.stacks, run.kernels[0].name):
        if stack.complete:
            assert any("ThreadFn" in name or name == "<module>" for name in names(stack))


def test_compiling_has_its_state_on_every_thread(run):
    compiling = [stack for stack in run.compiling.stacks if stack.state == "compiler"]
    # Lowering is mostly Python, whose share differs from one interpreter to the next.
    lowering = [each for each in under(run.compiling.stacks, "jit_lower") if each not in compiling]
    assert samples(compiling) >= 0.8 * (run.compiling.samples - samples(lowering))
    assert "compiler" not in {stack.state for stack in run.running.stacks}


def test_a_kernels_machine_code_can_be_listed(run):
    listing = command("annotate", "running.jitprof", run.kernels[0].name, "--asm", cwd=run.folder)
    assert "mulps" in listing.stdout


def test_results_and_the_compiled_program_are_the_same_under_the_profiler(run):
    assert run.is_same
