/* A Unix socket, /tmp/jitprof-UID/PID. The path takes nothing from the environment, which the
 * client's terminal may not share. */
#include "live/channel.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/errors.h"
#include "live/channel_posix.h"
#include "os/fork.h"
#include "os/os_posix.h"
#include "os/own_threads.h"

enum { MOST_CLIENTS = 16, CLIENT_TIMEOUT_NS = 2 * JP_NS_PER_SECOND };

typedef struct {
    jp_socket socket;
    uint64_t deadline;
    size_t received, sent;
    jp_request request;
    jp_buffer reply;
} client;

/* The server's, but for `must_end`. */
static struct {
    char folder[32];
    struct sockaddr_un address;
    struct stat bound; /* the file that was made there */
    jp_socket listener;
    uint64_t longest_sleep_ns; /* or 0 for no limit */
    client clients[MOST_CLIENTS];
    atomic_bool must_end; /* orders nothing */
} channel = {.listener.number = JP_NO_DESCRIPTOR};

_Static_assert(sizeof channel.folder + sizeof "/-9223372036854775808.new" <=
                   sizeof channel.address.sun_path,
               "a path fits, even in the 104 bytes of macOS");

static struct sockaddr_un address_of(long process, const char *suffix) {
    struct sockaddr_un at = {.sun_family = AF_UNIX};
    snprintf(at.sun_path, sizeof at.sun_path, "%s/%ld%s", channel.folder, process, suffix);
    return at;
}

static void close_socket(jp_socket *socket) {
    if (jp_socket_is_still_ours(*socket))
        close(socket->number);
    socket->number = JP_NO_DESCRIPTOR;
}

/* 0 if something listens there. */
static int try_connecting(const struct sockaddr_un *at) {
    jp_socket probe = jp_socket_new();
    int error = connect(probe.number, (const struct sockaddr *)at, sizeof *at) == 0 ? 0 : errno;
    close_socket(&probe);
    return error == EAGAIN ? 0 : error;
}

static int make_folder(void) {
    enum { OWNER_ONLY = 0700 };
    struct stat status;
    snprintf(channel.folder, sizeof channel.folder, "/tmp/jitprof-%u", (unsigned)geteuid());
    if ((mkdir(channel.folder, OWNER_ONLY) != 0 && errno != EEXIST) ||
        lstat(channel.folder, &status) != 0)
        return errno;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return JP_FOLDER_NOT_PRIVATE;
    /* The program's umask may have removed some of the owner's rights too. */
    return (status.st_mode & OWNER_ONLY) == OWNER_ONLY || !chmod(channel.folder, OWNER_ONLY)
               ? 0
               : errno;
}

/* The socket gets its name only once it listens, so one that refuses a client is stale.
 */
static int start_listening(void) {
    struct sockaddr_un early = address_of(getpid(), ".new");
    channel.address = address_of(getpid(), "");
    if (try_connecting(&channel.address) ==
        0) /* a container that shares /tmp has a process with this id */
        return EADDRINUSE;
    unlink(early.sun_path);
    if ((channel.listener = jp_socket_new()).number == JP_NO_DESCRIPTOR ||
        bind(channel.listener.number, (const struct sockaddr *)&early, sizeof early) != 0)
        return errno;
    if (chmod(early.sun_path, 0600) == 0 && listen(channel.listener.number, SOMAXCONN) == 0 &&
        stat(early.sun_path, &channel.bound) == 0 &&
        rename(early.sun_path, channel.address.sun_path) == 0)
        return 0;
    int error = errno;
    unlink(early.sun_path);
    return error;
}

int jp_channel_open(void) {
    atomic_store(&channel.must_end, false);
    for (client *each = channel.clients; each < channel.clients + MOST_CLIENTS; each++)
        *each = (client){.socket.number = JP_NO_DESCRIPTOR};
    int error = jp_channel_prepare(&channel.longest_sleep_ns);
    if (!error && ((error = make_folder()) || (error = start_listening())))
        jp_channel_close();
    return error;
}

static void remove_if_stale(uint32_t number, void *unused) {
    (void)unused;
    pid_t process = (pid_t)number;
    struct sockaddr_un at = address_of(process, "");
    if (process > 0 && kill(process, 0) != 0 && errno == ESRCH &&
        try_connecting(&at) == ECONNREFUSED)
        unlink(at.sun_path);
}

void jp_channel_remove_stale(void) {
    jp_os_list_numbered(channel.folder, remove_if_stale, NULL);
}

static void disconnect(client *client) {
    close_socket(&client->socket);
    jp_buffer_free(&client->reply);
    client->deadline = client->received = client->sent = 0;
}

/* Returns whether the client has more to send or to receive. */
static bool serve_client(client *client, jp_answer answer) {
    if (!jp_socket_is_still_ours(client->socket))
        return false;
    size_t wanted = sizeof client->request - client->received;
    if (wanted) {
        ssize_t size =
            recv(client->socket.number, (char *)&client->request + client->received, wanted, 0);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        client->received += (size_t)size;
        if ((size_t)size < wanted)
            return true;
        bool is_ours = jp_socket_peer_is_our_user(client->socket);
        answer(is_ours ? &client->request : NULL, &client->reply);
    }
    if (client->reply.failed || !jp_socket_is_still_ours(client->socket)) /* answering takes time */
        return false;
    ssize_t size = jp_socket_send(client->socket, client->reply.bytes + client->sent,
                                  client->reply.size - client->sent);
    client->sent += size > 0 ? (size_t)size : 0;
    return size < 0 ? errno == EAGAIN : client->sent < client->reply.size;
}

/* With no place free, the oldest client is disconnected. */
static void accept_client(void) {
    client *place = channel.clients;
    for (client *each = channel.clients; each < channel.clients + MOST_CLIENTS; each++)
        place = each->deadline < place->deadline ? each : place;
    disconnect(place);
    place->socket = jp_socket_accept(channel.listener);
    if (place->socket.number != JP_NO_DESCRIPTOR)
        place->deadline = jp_os_monotonic_ns() + CLIENT_TIMEOUT_NS;
    else /* out of descriptors or memory, which must not become a busy loop */
        jp_own_sleep(JP_SERVER, JP_NS_PER_SECOND / 50);
}

bool jp_channel_serve(jp_answer answer, uint64_t timeout_ns) {
    struct pollfd events[1 + MOST_CLIENTS] = {{channel.listener.number, POLLIN, 0}};
    timeout_ns = timeout_ns ? timeout_ns : channel.longest_sleep_ns;
    for (int i = 0; i < MOST_CLIENTS; i++) {
        int number = channel.clients[i].socket.number;
        events[1 + i] =
            (struct pollfd){number, channel.clients[i].reply.size ? POLLOUT : POLLIN, 0};
        if (number != JP_NO_DESCRIPTOR && !timeout_ns)
            timeout_ns = CLIENT_TIMEOUT_NS;
    }
    if (poll(events, JP_COUNT(events), timeout_ns ? (int)(timeout_ns / 1000000) : -1) < 0 &&
        errno != EINTR)
        return false;
    if (atomic_load(&channel.must_end) || !jp_socket_is_still_ours(channel.listener))
        return false;
    for (int i = 0; i < MOST_CLIENTS; i++)
        if (events[1 + i].revents ? !serve_client(&channel.clients[i], answer)
                                  : jp_os_monotonic_ns() > channel.clients[i].deadline)
            disconnect(&channel.clients[i]);
    if (events[0].revents && jp_socket_is_still_ours(channel.listener))
        accept_client();
    return true;
}

void jp_channel_close(void) {
    for (client *each = channel.clients; each < channel.clients + MOST_CLIENTS; each++)
        disconnect(each);
    close_socket(&channel.listener);
}

void jp_channel_interrupt(void) {
    atomic_store(&channel.must_end, true);
    if (!jp_channel_wake())
        try_connecting(&channel.address);
}

void jp_channel_remove(void) {
    struct stat now;
    if (lstat(channel.address.sun_path, &now) == 0 && now.st_ino == channel.bound.st_ino)
        unlink(channel.address.sun_path);
}

/* Where a child inherits the sockets, they would seem to listen after the parent had ended. */
static void close_inherited_sockets(void) {
    if (channel.listener.number != JP_NO_DESCRIPTOR && !jp_own_has_descriptors(JP_SERVER)) {
        for (client *each = channel.clients; each < channel.clients + MOST_CLIENTS; each++)
            close_socket(&each->socket);
        close_socket(&channel.listener);
    }
    channel.listener.number = JP_NO_DESCRIPTOR;
}

JP_CALL_ON_FORK(close_inherited_sockets);
