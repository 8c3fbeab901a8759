/* The server shares the program's descriptors here. So it knows each of its sockets by its inode
 * number, and leaves a descriptor alone once that has changed. */
#include "live/channel_posix.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/os.h"

static const jp_socket NO_SOCKET = {.number = JP_NO_DESCRIPTOR};

static jp_socket fail_with(int number) {
    int error = errno;
    close(number);
    errno = error;
    return NO_SOCKET;
}

/* The copy is closed on exec, and never takes the place of a standard stream that is closed. */
static jp_socket adopt(int fresh) {
    if (fresh < 0)
        return NO_SOCKET;
    int number = fcntl(fresh, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), yes = 1;
    if (number < 0)
        return fail_with(fresh);
    close(fresh);
    struct stat status;
    if (fcntl(number, F_SETFL, O_NONBLOCK) != 0 || fstat(number, &status) != 0 ||
        setsockopt(number, SOL_SOCKET, SO_NOSIGPIPE, &yes, sizeof yes) != 0)
        return fail_with(number);
    return (jp_socket){number, status.st_ino};
}

jp_socket jp_socket_new(void) {
    return adopt(socket(AF_UNIX, SOCK_STREAM, 0));
}

jp_socket jp_socket_accept(jp_socket listener) {
    return adopt(accept(listener.number, NULL, NULL));
}

bool jp_socket_is_still_ours(jp_socket socket) {
    struct stat status;
    return socket.number != JP_NO_DESCRIPTOR && fstat(socket.number, &status) == 0 &&
           S_ISSOCK(status.st_mode) && status.st_ino == socket.identity;
}

bool jp_socket_peer_is_our_user(jp_socket socket) {
    uid_t user;
    gid_t group;
    return getpeereid(socket.number, &user, &group) == 0 && user == geteuid();
}

ssize_t jp_socket_send(jp_socket socket, const void *bytes, size_t size) {
    return send(socket.number, bytes, size, 0);
}

/* A poll does not end when the program closes its descriptors, and nobody can connect to a socket
 * that has been removed, so the server never sleeps for long. */
int jp_channel_prepare(uint64_t *longest_sleep_ns) {
    *longest_sleep_ns = JP_NS_PER_SECOND;
    return 0;
}

bool jp_channel_wake(void) {
    return false;
}
