"""The checks of the C sources that CI's lint runs, on planted faults."""

import runpy
import shutil

import pytest

from support.compilers import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / ".ci").exists(), reason="only a checkout has .ci")

HANDLER = """
#include <signal.h>
#include "operations.h"
static void handle(int signal, siginfo_t *info, void *context) { operations.read(info->si_addr); }
void start(void) {
    operations.prepare();
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = handle}, 0);
}
"""
RUNTIME = """
#include <stdlib.h>
#include <string.h>
#include "operations.h"
static _Thread_local long count;
static void prepare(void) { free(malloc(1)); }
static long read_frame(char *text) { return RESULT; }
const struct operations operations = {prepare, read_frame};
"""
OPERATIONS = "extern const struct operations { void (*prepare)(void); long (*read)(char *); }"


def check(name):
    return runpy.run_path(str(ROOT / ".ci" / f"check_{name}.py"))["faults"]


@pytest.mark.skipif(not shutil.which("clang"), reason="it needs Clang")
@pytest.mark.parametrize(
    ("result", "unsafe"),
    [("strlen(text)", []), ("!malloc(1)", ["malloc"]), ("++count", ["__tls_get_addr"])],
)
def test_a_handler_is_followed_through_a_table_of_operations(result, unsafe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "operations.h").write_text(f"{OPERATIONS} operations;")
    (tmp_path / "handler.c").write_text(HANDLER)
    (tmp_path / "runtime.c").write_text(RUNTIME)
    found = check("handlers")(["handler.c", "runtime.c"], [f"-DRESULT={result}"])
    path = "handler.c:handle -> (pointer) -> runtime.c:read_frame"
    assert found == [f"{path} -> {name}" for name in unsafe]


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("os/a.c", "base/b.h", True),
        ("base/a.c", "os/b.h", False),
        ("base/a.c", "../os/b.h", False),
        ("api/a.c", "runtimes/v8/b.h", False),
        ("runtimes/v8/a.c", "runtimes/perf_files/b.h", True),
        ("runtimes/perf_files/a.c", "runtimes/v8/b.h", False),
        ("a.c", "base/b.h", False),
    ],
)
def test_a_file_may_include_only_the_layers_below_it(source, header, is_allowed, tmp_path):
    for name, text in (source, f'#include "{header}"'), (header.removeprefix("../"), ""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert len(list(check("includes")(tmp_path))) == (not is_allowed)
