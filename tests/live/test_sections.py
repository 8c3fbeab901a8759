"""The sections that a runtime adds to a dump, from Python and from C."""

import json
import os

import pytest

import jitprof
from jitprof.live import client
from support.compilers import compile_c, link_to_core
from support.kernels import program
from support.live import answered, running, started, wait_for
from support.programs import WATCHDOG_SECONDS, command, run_program

LISTEN = "import os, sys, threading, jitprof\njitprof.listen()\n"
OBEY = """
    print("ready")
    for line in sys.stdin:
        print(eval(line))
"""


@pytest.mark.short
@pytest.mark.also_on("windows", "macos")
def test_callbacks_run_only_for_a_dump_and_one_that_raises_harms_nothing(tmp_path):
    source = """
        class Mute(BaseException):
            def __repr__(self): raise SystemExit
        def mute(): raise Mute
        calls = []
        jitprof.dump_section("broken", lambda: 1 // 0)
        jitprof.dump_section("mute", mute)
        heap = jitprof.dump_section("heap", lambda: calls.append(1) or "3 objects\\né\\0")
    """
    with running(tmp_path, program(LISTEN, source, OBEY)) as target:
        assert target.ask("calls") == "[]"
        sections = answered(target.pid)
        assert sections.pop("broken").startswith("its callback raised ZeroDivisionError(")
        assert sections == {"mute": "its callback raised Mute", "heap": "3 objects\né\\x00"}
        assert target.ask("calls") == "[1]"
        target.ask("heap.close(), heap.close()")
        assert list(answered(target.pid)) == ["broken", "mute"]
        assert target.finish() == ""


@pytest.mark.also_on("macos")
def test_a_slow_callback_holds_up_neither_the_dump_nor_the_exit(tmp_path):
    source = "jitprof.dump_section('slow', threading.Event().wait)\n"
    with running(tmp_path, program(LISTEN, source, OBEY)) as target:
        shown = command("dump", target.pid, cwd=tmp_path).stdout
        assert "1 thread;" in shown
        assert "MainThread" in shown
        assert "\nslow\n  no answer: no safe point" in shown
        assert target.finish() == ""


def test_closing_the_last_section_ends_its_thread(tmp_path):
    with running(tmp_path, program(LISTEN, OBEY)) as target:
        count = "len(os.listdir('/proc/self/task'))"
        before = int(target.ask(count))
        target.ask("(section := jitprof.dump_section('heap', str))")
        assert int(target.ask(count)) == before + 1
        target.ask("section.close()")
        wait_for(lambda: int(target.ask(count)) == before)
        assert client.sections(target.pid) == []


@pytest.mark.short
def test_sections_cause_no_fork_warning_and_go_on_in_parent_and_child(tmp_path):
    source = """
        jitprof.dump_section("pid", os.getpid)
        print("ready")
        for _ in range(20):
            os.waitpid(os.fork() or os._exit(0), 0)
        if os.fork():
            os.wait()
        else:
            print(os.getpid())
            sys.stdin.read()
    """
    with running(tmp_path, program(LISTEN, source)) as target:
        for pid in (int(target.read_line()), target.pid):
            assert answered(pid) == {"pid": str(pid)}
        assert target.finish() == ""


@pytest.mark.short
def test_a_request_that_comes_during_a_fork_is_answered_and_a_fork_alone_calls_nothing(tmp_path):
    source = f"""
        import os, threading
        asking = []
        os.register_at_fork(before=lambda: asking and lib.jp_sections_ask())  # runs after jitprof's
        import jitprof
        from jitprof._native import lib

        called = threading.Event()
        jitprof.dump_section("heap", called.set)
        os.waitpid(os.fork() or os._exit(0), 0)
        assert not called.wait(0.1)
        asking.append(True)
        os.waitpid(os.fork() or os._exit(0), 0)
        print(called.wait({WATCHDOG_SECONDS / 10}))
    """
    assert run_program(tmp_path, source) == "True\n"


@pytest.mark.parametrize("arguments", [("", str), (None, str), ("heap", "text")])
def test_a_section_needs_a_name_and_a_function(arguments):
    with pytest.raises(jitprof.JitprofError, match="a section"):
        jitprof.dump_section(*arguments)


C_HOST = r"""
#include <jitprof.h>
#include <stdio.h>

#ifdef _WIN32
#include <windows.h>
#define IS_INPUT_OPEN (Sleep(5), PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), 0, 0, 0, 0, 0))
#else
#include <poll.h>
#define IS_INPUT_OPEN (poll(&(struct pollfd){0, POLLIN, 0}, 1, 5) <= 0)
#endif

static const char *describe(void *text) { return text; }

int main(void) {
    jitprof_section *heap = jitprof_add_section("heap", describe, "12 cells");
    if (!heap || jitprof_add_section("", describe, NULL) || jitprof_listen() != 0)
        return 1;
    setbuf(stdout, NULL);
    puts("ready");
    getchar(); /* with no safe point */
    puts("safe");
    while (IS_INPUT_OPEN)
        jitprof_safe_point();
    jitprof_remove_section(heap);
}
"""


@pytest.mark.also_on("windows", "macos")
def test_a_host_in_c_answers_at_its_safe_points(tmp_path):
    (tmp_path / "host.c").write_text(C_HOST)
    compile_c("host.c", f"-I{jitprof.get_include()}", *link_to_core(), "-o", "host", cwd=tmp_path)
    path = os.pathsep.join([os.path.dirname(jitprof.__file__), os.environ["PATH"]])  # for the DLL
    with started([tmp_path / "host"], tmp_path, {"PATH": path}) as target:
        report = json.loads(command("dump", target.pid, "--json", "--all", cwd=tmp_path).stdout)
        assert report["sections"] == [{"name": "heap", "text": None}]
        assert (report["view"], report["pid"], report["python"]) == ("dump", target.pid, None)
        names = [frame["name"] for frame in report["threads"][0]["frames"]]
        assert ("RtlUserThreadStart" if os.name == "nt" else "main") in names
        assert target.ask() == "safe"
        assert answered(target.pid) == {"heap": "12 cells"}
        assert target.finish() == ""
