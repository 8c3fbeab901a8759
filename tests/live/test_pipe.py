"""The control channel on Windows: who can reach it, and clients that behave badly."""

import ctypes
import os
import re
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from jitprof.live import client
from jitprof.live.errors import NoSuchProcessError, NotListeningError, UnreachableError
from jitprof.live.protocol import CONTROL_MARK, REPLY, REQUEST, Option, Status, Verb
from jitprof.live.transport import program_behind
from jitprof.loading.load import profile_of
from support.live import answered, running, started, wait_for
from support.programs import command, write_program

if sys.platform == "win32":
    import _winapi
    import msvcrt

    import psutil

    from jitprof.live.private_file_windows import claim
    from jitprof.live.transport.windows import address_of, connected, has_pipe, receive, send

pytestmark = pytest.mark.only_on("windows")

# It evaluates each line of its input.
HOST = """
import os, sys
import jitprof
def listen():
    try:
        jitprof.listen()
    except jitprof.JitprofError as error:
        return error
print("ready")
for line in sys.stdin:
    print(eval(line))
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """It must survive all that is done to it."""
    with running(tmp_path_factory.mktemp("host"), HOST) as target:
        assert target.ask("listen()") == "None"
        yield target
        assert target.finish() == ""


def answers(pid):
    profile = profile_of([("thread dump", client.thread_dump(pid))])
    return "MainThread" in {x.thread_name for x in profile.stacks} and profile._runs[0].pid == pid


def rights_of(handle):
    """Its owner and its list of rights, in SDDL."""
    security, owner_and_list = ctypes.WinDLL("advapi32"), 1 | 4
    rights, size, text = ctypes.create_string_buffer(1024), ctypes.c_ulong(), ctypes.c_wchar_p()
    assert security.GetKernelObjectSecurity(
        ctypes.c_void_p(handle), owner_and_list, rights, len(rights), ctypes.byref(size)
    )
    assert security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        rights, 1, owner_and_list, ctypes.byref(text), None
    )
    return text.value


def this_user():
    """As SDDL spells it, which has short names for some."""
    security = ctypes.WinDLL("advapi32")
    user, domain = ctypes.create_string_buffer(256), ctypes.create_unicode_buffer(256)
    sizes = [ctypes.byref(ctypes.c_ulong(256)) for _ in range(3)]
    assert security.LookupAccountNameW(None, os.getlogin(), user, sizes[0], domain, *sizes[1:])
    rights, text = ctypes.create_string_buffer(64), ctypes.c_wchar_p()
    assert security.InitializeSecurityDescriptor(rights, 1)
    assert security.SetSecurityDescriptorOwner(rights, user, False)
    assert security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        rights, 1, 1, ctypes.byref(text), None
    )
    return text.value.removeprefix("O:")


def test_only_the_owner_has_rights_to_the_pipe(host):
    with connected(host.pid) as pipe:
        rights = rights_of(pipe)
    assert re.fullmatch(rf"O:{this_user()}D:P?\(A;;[FG]A;;;{this_user()}\)", rights)


def test_a_pipe_that_another_process_has_made_is_neither_believed_nor_shared(tmp_path):
    with running(tmp_path, HOST) as target:
        address = address_of(target.pid)
        taken = _winapi.CreateNamedPipe(address, _winapi.PIPE_ACCESS_DUPLEX, 0, 17, 64, 64, 0, 0)
        try:
            with pytest.raises(NotListeningError):
                client.thread_dump(target.pid)
            with pytest.raises(BrokenPipeError):  # the client has left, and has sent nothing
                _winapi.ReadFile(taken, 1)
            assert target.ask("listen()") == f"cannot listen on {address}: File exists"
        finally:
            _winapi.CloseHandle(taken)
        assert target.ask("listen()") == "None"
        assert answers(target.pid)


def test_rubbish_is_refused(host):
    with connected(host.pid) as pipe:
        send(pipe, bytes(range(REQUEST.size)))
        assert REPLY.unpack(receive(pipe, REPLY.size))[:2] == (CONTROL_MARK, Status.NOT_UNDERSTOOD)


def test_clients_that_stall_never_read_or_vanish_block_nobody(host):
    host.ask("(section := jitprof.dump_section('big', lambda: 'x' * 10**6)) and None")
    assert answered(host.pid) == {"big": "x" * 10**6}
    whole = REQUEST.pack(CONTROL_MARK, Verb.READ_SECTIONS, 0, 0, 0, 0, 0)
    with ExitStack() as staying:
        for number in range(90):
            with suppress(ConnectionError), ExitStack() as one:
                pipe = one.enter_context(connected(host.pid))
                if number % 3:
                    send(pipe, whole if number % 3 == 1 else whole[:13])
                if number % 7:
                    staying.push(one.pop_all())
        assert answers(host.pid)
        assert host.ask("section.close()") == "None"


def test_a_stalled_client_is_dismissed(host):
    def is_dismissed():
        try:
            with suppress(TimeoutError):
                receive(pipe, 1)
        except OSError:
            return True

    with connected(host.pid) as pipe:
        send(pipe, CONTROL_MARK.to_bytes(4, "little"))
        wait_for(is_dismissed)


def test_clients_at_the_same_time_each_get_their_answer(host):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answers, [host.pid] * 18)) == [True] * 18


def test_a_suspended_process_is_called_stopped_or_silent(host):
    process = psutil.Process(host.pid)
    process.suspend()
    try:
        is_known = process.status() == psutil.STATUS_STOPPED  # Wine does not say
        with pytest.raises(UnreachableError, match="is stopped" if is_known else "does not answer"):
            client.thread_dump(host.pid)
    finally:
        process.resume()


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_the_process_ends_and_its_pipe_goes_with_a_stream_and_a_client_open(tmp_path, ending):
    with running(tmp_path, HOST) as target:
        target.ask("listen()")
        stream = client.Stream(target.pid, Option.WALL)
        with connected(target.pid):
            target.tell(ending)
            assert target.finish() == ""
    assert not has_pipe(target.pid)
    with pytest.raises(NoSuchProcessError):
        wait_for(stream.read)


def test_the_pid_of_a_venvs_redirector_leads_through_the_launcher_to_the_program(tmp_path):
    venv.create(tmp_path / "venv", system_site_packages=True)
    python, program = tmp_path / "venv/Scripts/python.exe", write_program(tmp_path, HOST)
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with started([python, "-m", "jitprof", "run", "-q", program], tmp_path, paths) as target:
        pid = int(target.ask("os.getpid()"))
        launcher = psutil.Process(pid).ppid()
        redirector = target.process.pid
        assert len({redirector, launcher, pid}) == 3
        assert program_behind(launcher) == pid
        assert command("dump", redirector, cwd=tmp_path).stdout.startswith(f"Process {pid}: ")
        target.finish()


def test_a_parent_with_other_work_is_not_taken_for_its_child(host):
    assert program_behind(os.getpid()) == os.getpid()


def test_a_recording_of_attach_is_the_owners_alone_and_has_one_writer(tmp_path):
    descriptor = claim(str(tmp_path / "größe 大"))
    try:
        rights = rights_of(msvcrt.get_osfhandle(descriptor))
        with pytest.raises(BlockingIOError):
            claim(str(tmp_path / "größe 大"))
    finally:
        os.close(descriptor)
    allowed = set(re.findall(r"\(A;[^)]*;([^;)]+)\)", rights))
    assert allowed - {"SY"} == {this_user()}  # Wine adds the system to any file's


# It has a console of its own, types into it, and reads its screen.
TYPIST = """
    import ctypes, msvcrt, os, signal, struct, subprocess, sys
    from support.live import wait_for

    kernel, count = ctypes.WinDLL("kernel32"), ctypes.byref(ctypes.c_ulong())
    files = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
    keyboard, screen = (ctypes.c_void_p(msvcrt.get_osfhandle(each)) for each in files)

    def modes():
        found = ctypes.c_ulong(), ctypes.c_ulong()
        assert all(map(kernel.GetConsoleMode, (keyboard, screen), map(ctypes.byref, found)))
        return [each.value for each in found]

    def shows(text):
        cells = ctypes.create_unicode_buffer(2**16)
        active = os.open("CONOUT$", os.O_RDWR)  # which may be the alternate screen
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(active))
        kernel.ReadConsoleOutputCharacterW(handle, cells, len(cells) - 1, 0, count)
        os.close(active)
        assert top.poll() is None
        return text in cells.value

    def press(character, key=0, scan=0):
        event = struct.pack("<H2xiHHHHI", 1, True, 1, key, scan, character, 0)
        assert kernel.WriteConsoleInputW(keyboard, event, 1, count)

    kernel.SetConsoleCtrlHandler(None, False)  # ignoring Ctrl-C is inherited
    before = modes()
    top = subprocess.Popen([sys.executable, "-m", "jitprof", "top", sys.argv[1], "--mode", "wall"],
                           stdin=files[0], stdout=files[1], stderr=sys.stderr)
    try:
        wait_for(lambda: shows("<module>"))
        press(0, key=0x22, scan=ord("Q"))  # Page Down
        press(ord("p"))
        wait_for(lambda: shows("paused"))
        if sys.argv[2] == "q":
            press(ord("q"))
        else:
            signal.signal(signal.SIGINT, lambda *_: None)
            os.kill(0, signal.CTRL_C_EVENT)  # to each process of this console
        print(wait_for(lambda: top.poll() is not None) and top.returncode, modes() == before)
    finally:
        top.kill()
"""


@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("Ctrl-C", 130)])
def test_top_draws_on_a_console_obeys_its_keys_and_gives_it_back(host, tmp_path, ending, status):
    result = subprocess.run(
        [sys.executable, write_program(tmp_path, TYPIST), str(host.pid), ending],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        creationflags=subprocess.CREATE_NO_WINDOW,
        check=False,
    )
    assert (result.stdout, result.stderr) == (f"{status} True\n", ""), result.stderr
