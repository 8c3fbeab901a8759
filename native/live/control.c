#include "live/control.h"

#include <string.h>

#include "live/channel.h"
#include "live/sections.h"
#include "live/streams.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/worker.h"

enum { LEASE_CHECK_NS = 500000000 };

enum ending { NOT_ASKED, SUSPENDING, STOPPING };

/* Under JP_LOCK_SERVER, which the thread never takes. */
static struct {
    bool is_listening;          /* from a start to a stop, even while it is suspended */
    bool has_thread;            /* it runs, or has ended and not been joined */
    int error;                  /* of opening the channel; the thread's answer publishes it */
    _Atomic enum ending ending; /* why the thread is interrupted; it orders nothing */
} server;

JP_ZERO_ON_FORK(server);

static enum jp_status execute(const jp_request *request, jp_reply *reply, jp_buffer *bytes) {
    if (request->mark != JP_CONTROL_MARK || request->unused)
        return JP_NOT_UNDERSTOOD;
    switch (request->verb) {
    case JP_OPEN_STREAM:
    case JP_READ_STREAM:
    case JP_STOP_STREAM:
    case JP_CLOSE_STREAM:
        return jp_streams_execute(request, reply, bytes);
    case JP_ASK_SECTIONS:
        reply->id = jp_sections_ask();
        return JP_DONE;
    case JP_READ_SECTIONS:
        reply->is_last = jp_sections_write(request->id, bytes);
        return JP_DONE;
    default:
        return JP_NOT_UNDERSTOOD;
    }
}

static void answer(const jp_request *request, jp_buffer *out) {
    jp_reply reply = {.mark = JP_CONTROL_MARK};
    jp_buffer_add(out, &reply, sizeof reply);
    reply.status = request ? execute(request, &reply, out) : JP_OTHER_USER;
    reply.size = out->size - sizeof reply;
    if (!out->failed)
        memcpy(out->bytes, &reply, sizeof reply);
}

static void serve(void) {
    bool is_new = !server.is_listening;
    int error = server.error = jp_channel_open();
    jp_own_answer(JP_SERVER);
    if (error)
        return;
    if (is_new)
        jp_channel_remove_stale();
    while (jp_channel_serve(answer, jp_streams_are_open() ? LEASE_CHECK_NS : 0))
        jp_streams_close_all(true);
    jp_channel_close();
    if (atomic_load(&server.ending) == STOPPING) /* children that left by _exit removed nothing */
        jp_channel_remove_stale();
    else if (atomic_load(&server.ending) == NOT_ASKED) /* the channel is lost, so nobody can read */
        jp_streams_close_all(false);
}

static int start_thread(void) {
    atomic_store(&server.ending, NOT_ASKED);
    int error = jp_own_start(JP_SERVER, NULL, serve);
    if (!error && (error = server.error))
        jp_own_join(JP_SERVER);
    server.has_thread = !error;
    return error;
}

static void end_thread(enum ending why) {
    if (!server.has_thread)
        return;
    atomic_store(&server.ending, why);
    jp_channel_interrupt();
    jp_own_join(JP_SERVER);
    server.has_thread = false;
}

int jp_control_start(void) {
    jp_os_lock(JP_LOCK_SERVER);
    int error = server.has_thread ? 0 : start_thread();
    server.is_listening |= !error;
    jp_os_unlock(JP_LOCK_SERVER);
    return error;
}

static void stop(void) {
    end_thread(STOPPING);
    jp_streams_close_all(false);
    jp_channel_remove();
    server.is_listening = false;
}

void jp_control_stop(void) {
    jp_os_lock(JP_LOCK_SERVER);
    if (server.is_listening)
        stop();
    jp_os_unlock(JP_LOCK_SERVER);
}

void jp_background_suspend(void) {
    jp_os_lock(JP_LOCK_SERVER);
    end_thread(SUSPENDING); /* first, or a client could start the worker again */
    jp_os_unlock(JP_LOCK_SERVER);
    jp_worker_suspend();
}

void jp_background_resume(void) {
    jp_worker_resume();
    jp_os_lock(JP_LOCK_SERVER);
    if (server.is_listening && !server.has_thread && start_thread())
        stop();
    jp_os_unlock(JP_LOCK_SERVER);
}
