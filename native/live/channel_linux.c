/* The server has descriptors of its own here, so the program cannot touch its sockets. */
#include "live/channel_posix.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/errors.h"
#include "clocks/signal_linux.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "os/sandbox_linux.h"

jp_socket jp_socket_new(void) {
    return (jp_socket){.number = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

jp_socket jp_socket_accept(jp_socket listener) {
    int number = accept4(listener.number, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return (jp_socket){.number = number};
}

bool jp_socket_is_still_ours(jp_socket socket) {
    return socket.number != JP_NO_DESCRIPTOR;
}

bool jp_socket_peer_is_our_user(jp_socket socket) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket.number, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

ssize_t jp_socket_send(jp_socket socket, const void *bytes, size_t size) {
    return send(socket.number, bytes, size, MSG_NOSIGNAL);
}

int jp_channel_prepare(uint64_t *longest_sleep_ns) {
    if (!jp_sandbox_allows(JP_SOCKETS))
        return JP_SOCKETS_FORBIDDEN;
    if (!jp_own_has_descriptors(JP_SERVER))
        return JP_SHARES_DESCRIPTORS;
    *longest_sleep_ns = jp_sandbox_allows(JP_QUEUED_SIGNALS) ? 0 : JP_NS_PER_SECOND;
    return 0;
}

/* The caller shares no descriptor with the server, so a signal cuts its poll short. One may come
 * just before the poll, so they are sent until the thread has ended. */
bool jp_channel_wake(void) {
    if (!jp_sandbox_allows(JP_QUEUED_SIGNALS))
        return false;
    while (jp_signal_send(jp_own_id(JP_SERVER), JP_SIGNAL_WAKES, 0))
        jp_os_yield();
    return errno == ESRCH;
}
