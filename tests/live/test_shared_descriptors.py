"""The channel of macOS, which shares the program's descriptors, built against Linux's sockets."""

from support.compilers import NATIVE, shared_library
from support.programs import run_program

# What macOS has and Linux lacks.
MISSING = """
#include <sys/socket.h>
#define SO_NOSIGPIPE SO_KEEPALIVE
int getpeereid(int socket, uid_t *user, gid_t *group);
"""

SERVER = """
#include <pthread.h>
#include <time.h>
#include "live/channel.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"

int getpeereid(int socket, uid_t *user, gid_t *group) {
    struct ucred peer;
    int result = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    *user = peer.uid, *group = peer.gid;
    return result;
}

uint64_t jp_os_monotonic_ns(void) { return (uint64_t)time(NULL) * JP_NS_PER_SECOND; }
void jp_fork_add(jp_fork_reset *reset) { pthread_atfork(NULL, NULL, reset->function); }
bool jp_own_has_descriptors(enum jp_own_thread which) { return (void)which, false; }

static void echo(const jp_request *request, jp_buffer *reply) {
    jp_buffer_add(reply, request, sizeof *request);
}

void serve(void) {
    while (jp_channel_serve(echo, 0)) {}
    jp_channel_close();
}
"""

PROGRAM = """
    import ctypes, os, socket, sys, threading
    from jitprof.live.transport.linux import exchange

    channel = ctypes.CDLL(sys.argv[1], os.RTLD_LAZY)  # it never needs the rest of the core

    def descriptors():
        return {each for each in range(64) if os.path.exists(f"/proc/self/fd/{each}")}

    def listen():
        assert channel.jp_channel_open() == 0
        (listener,) = descriptors() - before
        server = threading.Thread(target=channel.serve, daemon=True)
        server.start()
        assert exchange(os.getpid(), bytes(range(32))) == bytes(range(32))
        return server, listener

    os.close(0)
    before = descriptors()
    server, listener = listen()
    assert listener > 2 and not os.get_inheritable(listener)
    if not os.fork():
        os._exit(descriptors() != before)
    assert os.wait()[1] == 0
    channel.jp_channel_interrupt()
    server.join()
    assert descriptors() == before

    ours, theirs = socket.socketpair()
    before = descriptors()
    server, listener = listen()
    os.dup2(ours.fileno(), listener)
    theirs.send(b"the program's own")
    server.join()
    channel.jp_channel_remove()
    assert os.read(listener, 100) == b"the program's own"
"""


def test_it_ends_when_told_stays_out_of_forks_and_leaves_a_reused_descriptor_alone(tmp_path):
    (tmp_path / "missing.h").write_text(MISSING)
    sources = [
        NATIVE / each for each in ("live/channel_posix.c", "live/channel_macos.c", "base/buffer.c")
    ]
    flags = ["-include", tmp_path / "missing.h", "-Wl,-z,lazy"]
    library = shared_library(tmp_path, "channel", SERVER, *sources, *flags)
    run_program(tmp_path, PROGRAM, library, env={"PYTHONWARNINGS": "ignore:This process"})
