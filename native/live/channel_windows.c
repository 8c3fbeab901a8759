/* A named pipe, \\.\pipe\jitprof-PID, that only this process's user can open. Its instances are all
 * made at the start and kept to the end, so the name is never free for another to take. */
#include "live/channel.h"

#include "os/system_windows.h"

#include <errno.h>
#include <stdio.h>

#include "os/os.h"

/* One instance is always free. */
enum { MOST_CLIENTS = 16, INSTANCES = MOST_CLIENTS + 1, CLIENT_TIMEOUT_NS = 2 * JP_NS_PER_SECOND };
enum { PIPE_BYTES = 1 << 16, LARGEST_WRITE = 1 << 20, NS_PER_MS = 1000000 };

/* Disconnecting discards what is unread, so the server lingers until the client has closed.
 */
enum stage { IDLE, LISTENING, RECEIVING, SENDING, LINGERING };

typedef struct {
    HANDLE pipe;
    OVERLAPPED transfer; /* its event is set whenever the instance needs attention */
    bool is_pending;     /* the system may be using `transfer`, `request` or `reply` */
    enum stage stage;
    uint64_t deadline; /* 0 without a client */
    size_t done;       /* bytes of this stage */
    jp_request request;
    jp_buffer reply;
} instance;

static instance instances[INSTANCES];
static HANDLE interruption; /* never closed, since another thread sets it */

static void cancel(instance *instance) {
    DWORD size;
    if (instance->is_pending) {
        CancelIoEx(instance->pipe, &instance->transfer);
        GetOverlappedResult(instance->pipe, &instance->transfer, &size, TRUE);
    }
    instance->is_pending = false;
    jp_buffer_free(&instance->reply);
}

static void disconnect(instance *instance) {
    cancel(instance);
    DisconnectNamedPipe(instance->pipe);
    instance->stage = IDLE;
    instance->deadline = 0;
    SetEvent(instance->transfer.hEvent);
}

static OVERLAPPED *new_transfer(instance *instance) {
    instance->transfer = (OVERLAPPED){.hEvent = instance->transfer.hEvent};
    return &instance->transfer;
}

static void begin_transfer(instance *instance) {
    size_t done = instance->done;
    BOOL is_over;
    if (instance->stage == SENDING) {
        size_t left = instance->reply.size - done;
        is_over = WriteFile(instance->pipe, instance->reply.bytes + done,
                            left < LARGEST_WRITE ? (DWORD)left : LARGEST_WRITE, NULL,
                            new_transfer(instance));
    } else {
        is_over = ReadFile(instance->pipe, (char *)&instance->request + done,
                           (DWORD)(sizeof instance->request - done), NULL, new_transfer(instance));
    }
    instance->is_pending = is_over || GetLastError() == ERROR_IO_PENDING;
    if (!instance->is_pending)
        disconnect(instance);
}

static void enter(instance *instance, enum stage stage) {
    instance->stage = stage;
    instance->done = 0;
    begin_transfer(instance);
}

/* With no instance left free, the oldest client is disconnected. */
static void accept_client(instance *taken) {
    instance *oldest = instances;
    taken->deadline = jp_os_monotonic_ns() + CLIENT_TIMEOUT_NS;
    for (instance *each = instances; each < instances + INSTANCES; each++)
        oldest = each->deadline < oldest->deadline ? each : oldest;
    if (oldest->deadline && oldest != taken)
        disconnect(oldest);
    enter(taken, RECEIVING);
}

static void listen_at(instance *instance) {
    enum { BACKOFF_MS = 20 };
    DWORD error = ConnectNamedPipe(instance->pipe, new_transfer(instance)) ? 0 : GetLastError();
    if (!error || error == ERROR_IO_PENDING) {
        instance->stage = LISTENING;
        instance->is_pending = true;
    } else if (error == ERROR_PIPE_CONNECTED) {
        accept_client(instance);
    } else {
        if (error != ERROR_NO_DATA) /* out of memory, which must not become a busy loop */
            Sleep(BACKOFF_MS);
        disconnect(instance);
    }
}

/* The pipe's rights have kept other users out. */
static void answer_request(instance *instance, jp_answer answer) {
    answer(&instance->request, &instance->reply);
    if (instance->reply.failed)
        disconnect(instance);
    else
        enter(instance, SENDING);
}

static void serve_client(instance *instance, jp_answer answer) {
    if (instance->stage == IDLE) {
        listen_at(instance);
        return;
    }
    DWORD size = 0;
    bool has_succeeded = GetOverlappedResult(instance->pipe, &instance->transfer, &size, TRUE);
    instance->is_pending = false;
    instance->done += size;
    if (!has_succeeded)
        disconnect(instance);
    else if (instance->stage == LISTENING)
        accept_client(instance);
    else if (instance->stage == RECEIVING && instance->done == sizeof instance->request)
        answer_request(instance, answer);
    else if (instance->stage == SENDING && instance->done == instance->reply.size)
        enter(instance, LINGERING);
    else if (instance->stage == LINGERING && size) /* nothing may follow a request */
        disconnect(instance);
    else
        begin_transfer(instance);
}

static int open_instance(instance *instance, SECURITY_ATTRIBUTES *owner_only) {
    char name[sizeof "\\\\.\\pipe\\jitprof-4294967295"];
    snprintf(name, sizeof name, "\\\\.\\pipe\\jitprof-%lu", GetCurrentProcessId());
    DWORD first = instance == instances ? FILE_FLAG_FIRST_PIPE_INSTANCE : 0;
    HANDLE pipe = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | first,
                                   PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, INSTANCES,
                                   PIPE_BYTES, sizeof(jp_request), 0, owner_only);
    if (pipe == INVALID_HANDLE_VALUE) {
        bool is_taken = GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_PIPE_BUSY;
        return is_taken ? EEXIST : jp_windows_errno();
    }
    instance->pipe = pipe;
    instance->transfer.hEvent = CreateEventW(NULL, TRUE, TRUE, NULL);
    return instance->transfer.hEvent ? 0 : ENOMEM;
}

int jp_channel_open(void) {
    SECURITY_ATTRIBUTES owner_only; /* which no child inherits */
    if (!interruption)
        interruption = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (!interruption || !ResetEvent(interruption) || !jp_windows_owner_only(&owner_only))
        return ENOMEM;
    int error = 0;
    for (instance *each = instances; each < instances + INSTANCES && !error; each++)
        error = open_instance(each, &owner_only);
    LocalFree(owner_only.lpSecurityDescriptor);
    if (error)
        jp_channel_close();
    return error;
}

static bool is_set(HANDLE event) {
    return WaitForSingleObject(event, 0) == WAIT_OBJECT_0;
}

bool jp_channel_serve(jp_answer answer, uint64_t timeout_ns) {
    HANDLE events[1 + INSTANCES] = {interruption};
    for (int i = 0; i < INSTANCES; i++) {
        events[1 + i] = instances[i].transfer.hEvent;
        if (instances[i].deadline && !timeout_ns)
            timeout_ns = CLIENT_TIMEOUT_NS;
    }
    DWORD first = WaitForMultipleObjects(1 + INSTANCES, events, FALSE,
                                         timeout_ns ? (DWORD)(timeout_ns / NS_PER_MS) : INFINITE);
    if (first == WAIT_OBJECT_0 || first == WAIT_FAILED)
        return false;
    /* Each is served in turn, so that a busy client starves no other. */
    for (instance *each = instances; each < instances + INSTANCES; each++)
        if (is_set(each->transfer.hEvent))
            serve_client(each, answer);
        else if (each->deadline && jp_os_monotonic_ns() > each->deadline)
            disconnect(each);
    return true;
}

void jp_channel_close(void) {
    for (instance *each = instances; each < instances + INSTANCES; each++) {
        cancel(each);
        if (each->pipe)
            CloseHandle(each->pipe);
        if (each->transfer.hEvent)
            CloseHandle(each->transfer.hEvent);
        *each = (instance){0};
    }
}

void jp_channel_interrupt(void) {
    SetEvent(interruption);
}

/* A pipe's name goes with its last instance, however the process ends. */

void jp_channel_remove_stale(void) {
}

void jp_channel_remove(void) {
}
