/* Between channel_posix.c and each system that has Unix sockets. */
#ifndef JP_LIVE_CHANNEL_POSIX_H
#define JP_LIVE_CHANNEL_POSIX_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { JP_NO_DESCRIPTOR = -1 };

typedef struct {
    int number;
    uint64_t identity; /* where the program shares the server's descriptors */
} jp_socket;

/* Stream sockets that never block, and that an exec closes. A failure sets errno. */
jp_socket jp_socket_new(void);
jp_socket jp_socket_accept(jp_socket listener);

/* False if the program has closed it. Its number may then be one of the program's own. */
bool jp_socket_is_still_ours(jp_socket socket);

bool jp_socket_peer_is_our_user(jp_socket socket);

/* It raises no SIGPIPE. */
ssize_t jp_socket_send(jp_socket socket, const void *bytes, size_t size);

/* The server's thread calls it first. It returns 0, an errno value or a refusal, and says how long
 * the server may sleep, or 0 for ever. */
int jp_channel_prepare(uint64_t *longest_sleep_ns);

/* Wakes a server that is to end. False if it cannot, and the caller must connect as a client. */
bool jp_channel_wake(void);

#endif
