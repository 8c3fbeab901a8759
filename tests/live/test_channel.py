"""The control channel: who can reach it, how long it lasts, and clients that behave badly."""

import os
import shutil
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitprof.live import client
from jitprof.live.errors import UnreachableError
from jitprof.live.protocol import CONTROL_MARK, REPLY, REQUEST, Option, Status, Verb
from jitprof.live.transport.posix import address_of
from jitprof.loading.load import profile_of
from support.kernels import program
from support.live import answered, running, wait_for
from support.programs import WATCHDOG_SECONDS, command, run_program

# It evaluates each line of its input.
HOST = """
import os, sys
import jitprof
jitprof.listen()
print("ready")
for line in sys.stdin:
    print(eval(line))
"""
WAIT = 'print("ready")\nsys.stdin.read()\n'
NOBODY = 65534

needs_root = pytest.mark.skipif(
    os.name == "nt" or os.geteuid() != 0, reason="only root can become another user"
)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """It must survive all that is done to it."""
    with running(tmp_path_factory.mktemp("host"), HOST) as target:
        yield target
        assert target.finish() == ""


def answers(pid):
    profile = profile_of([("thread dump", client.thread_dump(pid))])
    ids = {stack.thread_id for stack in profile.stacks}
    return (pid in ids if sys.platform == "linux" else bool(ids)) and profile._runs[0].pid == pid


def thread_names(pid):
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # it has ended
            names.append((task / "comm").read_text().strip())
    return names


def connected(address):
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(address)
    channel.settimeout(WATCHDOG_SECONDS)
    return channel


def reply_to(address, request):
    """Empty if the host hangs up."""
    with connected(address) as channel, suppress(ConnectionError):
        channel.sendall(request)
        channel.shutdown(socket.SHUT_WR)
        return channel.recv(REPLY.size, socket.MSG_WAITALL)
    return b""


def request(verb, id=0, options=0, rate=0, offset=0):
    return REQUEST.pack(CONTROL_MARK, verb, id, options, rate, 0, offset)


@pytest.mark.short
@pytest.mark.also_on("aarch64", "macos")
def test_the_socket_and_its_folder_are_the_owners_alone_whatever_the_umask(tmp_path):
    with running(tmp_path, "import os\nos.umask(0)" + HOST) as target:
        address = Path(address_of(target.pid))
        assert stat.filemode(address.lstat().st_mode) == "srw-------"
        assert stat.filemode(address.parent.lstat().st_mode) == "drwx------"


def test_it_opens_one_unix_socket_and_no_descriptor_of_the_programs(host):
    # The listing has one of its own.
    assert host.ask("sorted(os.listdir('/proc/self/fd'))") == "['0', '1', '2', '3']"
    opened = []
    for link in Path(f"/proc/{host.pid}/task").glob("*/fd/*"):
        with suppress(FileNotFoundError):
            opened.append(os.readlink(link))
    sockets = {each[len("socket:[") : -1] for each in opened if each.startswith("socket:")}
    unix = {line.split()[6] for line in Path("/proc/net/unix").read_text().splitlines()}
    assert sockets
    assert sockets <= unix


def test_it_answers_after_the_program_has_closed_every_descriptor(tmp_path):
    source = """
        import os, signal, jitprof
        jitprof.listen()
        print("ready")
        os.closerange(0, 2**16)
        signal.pause()
    """
    with running(tmp_path, source) as target:
        wait_for(lambda: not os.listdir(f"/proc/{target.pid}/fd"))
        assert answers(target.pid)


@pytest.mark.short
@pytest.mark.parametrize("run", [None, []], ids=["listen", "run"])
@pytest.mark.also_on("macos")
def test_the_socket_is_removed_at_exit_even_with_a_stream_open(tmp_path, run):
    with running(tmp_path, HOST, run=run) as target:
        stream = client.Stream(target.pid, Option.WALL)
        target.finish()
    assert not os.path.exists(address_of(target.pid))
    with pytest.raises(UnreachableError, match="there is no process"):
        stream.read()


def test_a_program_that_may_queue_no_signal_still_exits(tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0))"
    with running(tmp_path, limit + HOST) as target:
        assert target.finish() == ""


@pytest.mark.also_on("macos")
def test_the_next_listener_sweeps_a_killed_processs_socket_and_no_living_ones(tmp_path, host):
    with running(tmp_path, HOST) as killed:
        assert os.path.exists(address_of(killed.pid))
        killed.process.kill()
        killed.process.wait()
    with running(tmp_path, HOST):
        wait_for(lambda: not os.path.exists(address_of(killed.pid)))
    assert answers(host.pid)


def test_the_socket_that_an_exec_leaves_is_called_stale_and_can_be_taken_over(tmp_path):
    second = "import jitprof; print('new'); input(); jitprof.listen(); print('on'); input()"
    with running(tmp_path, HOST) as target:
        assert target.ask(f"os.execv(sys.executable, [sys.executable, '-c', {second!r}])") == "new"
        result = command("dump", target.pid, cwd=tmp_path)
        assert (result.returncode, result.stderr) == (
            2,
            f"jitprof: process {target.pid} has stopped listening; its socket is stale\n",
        )
        assert target.ask() == "on"
        assert answers(target.pid)


@pytest.mark.short
@pytest.mark.parametrize("run", [None, []], ids=["listen", "run"])
def test_a_forked_child_has_its_own_socket_with_no_warning_and_a_stream_survives(tmp_path, run):
    source = """
        import os, sys, time, warnings, jitprof
        warnings.simplefilter("always")
        jitprof.listen()
        def after_the_fork():
            end = time.thread_time() + 0.1
            while time.thread_time() < end: pass
        print("ready")
        input()
        if not os.fork():
            print(os.getpid())
            input()
            sys.exit()
        os.wait()
        after_the_fork()
        print("alone")
        sys.stdin.read()
    """
    with running(tmp_path, source, run=run) as target, client.Stream(target.pid) as stream:
        child = int(target.ask())
        data = stream.read()
        assert answers(child)
        data += stream.read()
        assert target.ask() == "alone"
        stream.stop()
        functions = profile_of([("stream", data + stream.read_to_end())]).functions
        assert "after_the_fork" in {function.name for function in functions}
        assert not os.path.exists(address_of(child))
        assert answers(target.pid)
        assert target.finish() == ""


@pytest.mark.parametrize("run", [["--subprocesses"], []], ids=["followed", "not followed"])
def test_a_spawned_child_listens_if_subprocesses_are_followed(tmp_path, run):
    source = """
        import subprocess, sys
        print("ready")
        subprocess.run([sys.executable, "-c", "import os; print(os.getpid()); input()"])
    """
    with running(tmp_path, source, run=run) as target:
        child = int(target.read_line())
        assert answers(child) if run else not os.path.exists(address_of(child))
        target.ask()


# Another user may be unable to read Python's files, so everything is imported first.
def as_user(uid, source):
    imports = "import os, socket, sys, jitprof.commands.dump, jitprof.profiling.server\n"
    imports += "import jitprof.commands.dispatch, locale, shutil\n"
    return program(imports, f"os.setgroups([]), os.setgid({uid}), os.setuid({uid})\n", source)


@pytest.fixture
def other_user():
    """A user id with no folder yet, and the path that its folder would have."""
    uid = next(
        uid
        for uid in range(40_000 + os.getpid() % 20_000, NOBODY)
        if not os.path.lexists(f"/tmp/jitprof-{uid}")
    )
    folder = Path(f"/tmp/jitprof-{uid}")
    yield uid, folder
    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder, ignore_errors=True)


@needs_root
def test_an_unprivileged_user_is_turned_away_by_the_command_and_by_the_folder(tmp_path, host):
    source = f"""
        os.dup2(1, 2)
        print(jitprof.commands.main(["dump", "{host.pid}"]), flush=True)
        print(socket.socket(socket.AF_UNIX).connect_ex({address_of(host.pid)!r}))
    """
    assert run_program(tmp_path, as_user(NOBODY, source)).splitlines() == [
        f"jitprof: process {host.pid} is another user's; run jitprof as that user",
        "2",
        "13",
    ]


@needs_root
def test_the_peer_check_turns_away_even_root_whom_the_folder_lets_in(tmp_path, other_user):
    uid, folder = other_user
    source = """
        jitprof.listen()
        assert jitprof.live.client.sections(os.getpid()) == []
    """
    with running(tmp_path, as_user(uid, source) + WAIT) as target:
        for verb in Verb:
            reply = reply_to(f"{folder}/{target.pid}", request(verb, rate=997))
            assert REPLY.unpack(reply) == (CONTROL_MARK, Status.OTHER_USER, 0, 0, 0)
        assert "jitprof" not in thread_names(target.pid)
        with pytest.raises(UnreachableError, match="another user's"):
            client.thread_dump(target.pid)


@needs_root
@pytest.mark.parametrize("fault", ["open to others", "another's", "a link"])
def test_a_folder_that_is_not_private_is_refused(tmp_path, short_folder, other_user, fault):
    uid, folder = other_user
    if fault == "a link":
        folder.symlink_to(short_folder)
    else:
        folder.mkdir()
    os.chown(folder, NOBODY if fault == "another's" else uid, -1)
    folder.chmod(0o750 if fault == "open to others" else 0o700)
    source = """
        try:
            jitprof.listen()
        except jitprof.JitprofError as error:
            print(error)
    """
    said = run_program(tmp_path, as_user(uid, source))
    assert said == f"cannot listen in {folder}: its folder is not this user's alone\n"
    assert not list(folder.iterdir())


MARK = CONTROL_MARK.to_bytes(4, "little")
WORDS = st.integers(0, 70) | st.integers(0, 2**32 - 1)
NEAR_MISSES = st.builds(request, st.integers(0, 7), WORDS, WORDS, WORDS, st.integers(0, 2**64 - 1))


@settings(max_examples=300)
@given(st.binary(max_size=100) | NEAR_MISSES | st.binary(max_size=40).map(MARK.__add__))
@pytest.mark.also_on("macos")
def test_rubbish_gets_a_refusal_or_nothing(host, rubbish):
    reply = reply_to(address_of(host.pid), rubbish)
    assert bool(reply) == (len(rubbish) >= REQUEST.size)
    if reply:
        mark, status, stream, _, _ = REPLY.unpack(reply)
        assert mark == CONTROL_MARK
        assert rubbish.startswith(MARK) or status == Status.NOT_UNDERSTOOD
        if status == Status.DONE and REQUEST.unpack_from(rubbish)[1] == Verb.OPEN_STREAM:
            reply_to(address_of(host.pid), request(Verb.CLOSE_STREAM, stream))


@pytest.mark.also_on("aarch64", "macos")
def test_a_stream_cannot_be_read_beyond_what_it_holds(host):
    with client.Stream(host.pid) as stream:
        reply = reply_to(address_of(host.pid), request(Verb.READ_STREAM, stream._id, offset=2**63))
        assert REPLY.unpack(reply)[1] == Status.NOT_UNDERSTOOD
        assert stream.read()


@pytest.mark.also_on("aarch64", "macos")
def test_hundreds_of_clients_that_stall_never_read_or_vanish_block_nobody(host):
    big = "jitprof.dump_section('big', lambda: 'x' * 10**6)"
    host.ask(f"(section := {big}) and None")
    assert answered(host.pid) == {"big": "x" * 10**6}
    whole = request(Verb.READ_SECTIONS)
    with ExitStack() as stack:
        for number in range(300):
            channel = stack.enter_context(connected(address_of(host.pid)))
            with suppress(ConnectionError):
                channel.sendall([b"", whole[:13], whole][number % 3])
            if number % 7 == 0:
                channel.close()
        assert answers(host.pid)
        assert host.ask("section.close()") == "None"


def test_a_stalled_client_is_dismissed_and_an_abandoned_stream_ends_by_itself(host):
    stream = client.Stream(host.pid, Option.WALL)
    assert "jitprof" in thread_names(host.pid)
    with connected(address_of(host.pid)) as channel:
        channel.sendall(MARK)
        assert channel.recv(1) == b""
    wait_for(lambda: "jitprof" not in thread_names(host.pid))
    with pytest.raises(client.StreamLostError):
        stream.read()
    assert Path(f"/proc/{host.pid}/timers").read_text() == ""


@pytest.mark.also_on("macos")
def test_a_ninth_stream_is_refused_until_one_is_closed(host):
    with ExitStack() as stack:
        streams = [stack.enter_context(client.Stream(host.pid)) for _ in range(8)]
        with pytest.raises(UnreachableError, match="too many clients"):
            client.Stream(host.pid)
        streams[0].close()
        assert answers(host.pid)


@pytest.mark.also_on("macos")
def test_clients_at_the_same_time_each_get_their_answer(host):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answers, [host.pid] * 100)) == [True] * 100
