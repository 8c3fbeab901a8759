/* A named pipe, \\.\pipe\jitprof-PID, that only this process's user can open. Its instances are all
 * made at the start and kept to the end, so the name is never free for another to take. */
#include "live/channel.h"

#include "os/system_windows.h"

#include <errno.h>
#include <stdio.h>

#include "os/os.h"

/* One instance is always free. */
enum { MOST_CLIENTS = 16, PLACES = MOST_CLIENTS + 1, CLIENTS_TIME_NS = 2 * JP_NS_PER_SECOND };
enum { PIPE_BYTES = 1 << 16, LARGEST_WRITE = 1 << 20, NS_PER_MS = 1000000 };

/* Hanging up discards what is unread, so the server lingers until the client has closed its end. */
enum stage { IDLE, LISTENING, RECEIVING, SENDING, LINGERING };

typedef struct {
    HANDLE pipe;
    OVERLAPPED transfer; /* its event is set whenever the place needs attention */
    bool is_pending;     /* the system may be using `transfer`, `request` or `reply` */
    enum stage stage;
    uint64_t deadline; /* 0 without a client */
    size_t done;       /* bytes of this stage */
    jp_request request;
    jp_buffer reply;
} place;

static place places[PLACES];
static HANDLE interruption; /* never closed, since another thread sets it */

static void cancel(place *place) {
    DWORD size;
    if (place->is_pending) {
        CancelIoEx(place->pipe, &place->transfer);
        GetOverlappedResult(place->pipe, &place->transfer, &size, TRUE);
    }
    place->is_pending = false;
    jp_buffer_free(&place->reply);
}

static void dismiss(place *place) {
    cancel(place);
    DisconnectNamedPipe(place->pipe);
    place->stage = IDLE;
    place->deadline = 0;
    SetEvent(place->transfer.hEvent);
}

static OVERLAPPED *new_transfer(place *place) {
    place->transfer = (OVERLAPPED){.hEvent = place->transfer.hEvent};
    return &place->transfer;
}

static void begin_transfer(place *place) {
    size_t done = place->done;
    BOOL is_over;
    if (place->stage == SENDING) {
        size_t left = place->reply.size - done;
        is_over = WriteFile(place->pipe, place->reply.bytes + done,
                            left < LARGEST_WRITE ? (DWORD)left : LARGEST_WRITE, NULL,
                            new_transfer(place));
    } else {
        is_over = ReadFile(place->pipe, (char *)&place->request + done,
                           (DWORD)(sizeof place->request - done), NULL, new_transfer(place));
    }
    place->is_pending = is_over || GetLastError() == ERROR_IO_PENDING;
    if (!place->is_pending)
        dismiss(place);
}

static void enter(place *place, enum stage stage) {
    place->stage = stage;
    place->done = 0;
    begin_transfer(place);
}

/* With no place left free, the client that has had the longest makes way. */
static void admit(place *taken) {
    place *oldest = places;
    taken->deadline = jp_os_monotonic_ns() + CLIENTS_TIME_NS;
    for (place *each = places; each < places + PLACES; each++)
        oldest = each->deadline < oldest->deadline ? each : oldest;
    if (oldest->deadline && oldest != taken)
        dismiss(oldest);
    enter(taken, RECEIVING);
}

static void listen_at(place *place) {
    enum { REST_MS = 20 };
    DWORD error = ConnectNamedPipe(place->pipe, new_transfer(place)) ? 0 : GetLastError();
    if (!error || error == ERROR_IO_PENDING) {
        place->stage = LISTENING;
        place->is_pending = true;
    } else if (error == ERROR_PIPE_CONNECTED) {
        admit(place);
    } else {
        if (error != ERROR_NO_DATA) /* out of memory, which must not become a busy loop */
            Sleep(REST_MS);
        dismiss(place);
    }
}

/* The pipe's rights have kept other users out. */
static void answer_request(place *place, jp_answer answer) {
    answer(&place->request, &place->reply);
    if (place->reply.failed)
        dismiss(place);
    else
        enter(place, SENDING);
}

static void attend(place *place, jp_answer answer) {
    if (place->stage == IDLE) {
        listen_at(place);
        return;
    }
    DWORD size = 0;
    bool is_well = GetOverlappedResult(place->pipe, &place->transfer, &size, TRUE);
    place->is_pending = false;
    place->done += size;
    if (!is_well)
        dismiss(place);
    else if (place->stage == LISTENING)
        admit(place);
    else if (place->stage == RECEIVING && place->done == sizeof place->request)
        answer_request(place, answer);
    else if (place->stage == SENDING && place->done == place->reply.size)
        enter(place, LINGERING);
    else if (place->stage == LINGERING && size) /* nothing may follow a request */
        dismiss(place);
    else
        begin_transfer(place);
}

static int open_place(place *place, SECURITY_ATTRIBUTES *owner_only) {
    char name[sizeof "\\\\.\\pipe\\jitprof-4294967295"];
    snprintf(name, sizeof name, "\\\\.\\pipe\\jitprof-%lu", GetCurrentProcessId());
    DWORD first = place == places ? FILE_FLAG_FIRST_PIPE_INSTANCE : 0;
    HANDLE pipe = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | first,
                                   PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, PLACES, PIPE_BYTES,
                                   sizeof(jp_request), 0, owner_only);
    if (pipe == INVALID_HANDLE_VALUE) {
        bool is_taken = GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_PIPE_BUSY;
        return is_taken ? EEXIST : jp_windows_errno();
    }
    place->pipe = pipe;
    place->transfer.hEvent = CreateEventW(NULL, TRUE, TRUE, NULL);
    return place->transfer.hEvent ? 0 : ENOMEM;
}

int jp_channel_open(void) {
    SECURITY_ATTRIBUTES owner_only; /* which no child inherits */
    if (!interruption)
        interruption = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (!interruption || !ResetEvent(interruption) || !jp_windows_owner_only(&owner_only))
        return ENOMEM;
    int error = 0;
    for (place *each = places; each < places + PLACES && !error; each++)
        error = open_place(each, &owner_only);
    LocalFree(owner_only.lpSecurityDescriptor);
    if (error)
        jp_channel_close();
    return error;
}

static bool is_set(HANDLE event) {
    return WaitForSingleObject(event, 0) == WAIT_OBJECT_0;
}

bool jp_channel_serve(jp_answer answer, uint64_t patience_ns) {
    HANDLE events[1 + PLACES] = {interruption};
    for (int i = 0; i < PLACES; i++) {
        events[1 + i] = places[i].transfer.hEvent;
        if (places[i].deadline && !patience_ns)
            patience_ns = CLIENTS_TIME_NS;
    }
    DWORD first = WaitForMultipleObjects(1 + PLACES, events, FALSE,
                                         patience_ns ? (DWORD)(patience_ns / NS_PER_MS) : INFINITE);
    if (first == WAIT_OBJECT_0 || first == WAIT_FAILED)
        return false;
    /* Each gets a turn, so that a busy client starves no other. */
    for (place *each = places; each < places + PLACES; each++)
        if (is_set(each->transfer.hEvent))
            attend(each, answer);
        else if (each->deadline && jp_os_monotonic_ns() > each->deadline)
            dismiss(each);
    return true;
}

void jp_channel_close(void) {
    for (place *each = places; each < places + PLACES; each++) {
        cancel(each);
        if (each->pipe)
            CloseHandle(each->pipe);
        if (each->transfer.hEvent)
            CloseHandle(each->transfer.hEvent);
        *each = (place){0};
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
