#include "live/control.h"

#include <stdatomic.h>
#include <string.h>

#include "api/binding.h"
#include "live/channel.h"
#include "live/sections.h"
#include "live/streams.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"

enum { LEASE_CHECK_NS = 500000000 };

/* Under JP_LOCK_SERVER, which the thread never takes. Its answer publishes `error`. */
static struct {
    bool is_listening, has_thread;
    int error;
} server;

enum ending { NOT_ASKED, FOR_NOW, FOR_GOOD };
static _Atomic int ending;

static enum jp_status obey(const jp_request *request, jp_reply *reply, jp_buffer *bytes) {
    if (request->mark != JP_CONTROL_MARK || request->unused)
        return JP_NOT_UNDERSTOOD;
    switch (request->verb) {
    case JP_OPEN_STREAM:
        return jp_taps_open(request->options, request->rate, &reply->id, bytes);
    case JP_READ_STREAM:
        return jp_taps_read(request->id, request->offset, bytes, &reply->is_last);
    case JP_STOP_STREAM:
        return jp_taps_stop(request->id);
    case JP_CLOSE_STREAM:
        return jp_taps_close(request->id);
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
    reply.status = request ? obey(request, &reply, out) : JP_OTHER_USER;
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
        jp_channel_sweep();
    while (jp_channel_serve(answer, jp_taps_are_open() ? LEASE_CHECK_NS : 0))
        jp_taps_close_abandoned();
    jp_channel_close();
    if (atomic_load(&ending) == FOR_GOOD) /* children that left by _exit */
        jp_channel_sweep();
    else if (atomic_load(&ending) == NOT_ASKED) /* the channel is lost: nobody would read them */
        jp_taps_close_all();
}

static int start_thread(void) {
    atomic_store(&ending, NOT_ASKED);
    int error = jp_own_start(JP_SERVER, serve);
    if (!error && (error = server.error))
        jp_own_join(JP_SERVER);
    server.has_thread = !error;
    return error;
}

static void end_thread(bool is_for_good) {
    if (!server.has_thread)
        return;
    atomic_store(&ending, is_for_good ? FOR_GOOD : FOR_NOW);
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
    end_thread(true);
    jp_taps_close_all();
    jp_channel_remove();
    server.is_listening = false;
}

void jp_control_stop(void) {
    jp_os_lock(JP_LOCK_SERVER);
    if (server.is_listening)
        stop();
    jp_os_unlock(JP_LOCK_SERVER);
}

void jp_control_suspend(void) {
    jp_os_lock(JP_LOCK_SERVER);
    end_thread(false);
    jp_os_unlock(JP_LOCK_SERVER);
}

void jp_control_bring_back(void) {
    jp_os_lock(JP_LOCK_SERVER);
    if (server.is_listening && !server.has_thread && start_thread())
        stop();
    jp_os_unlock(JP_LOCK_SERVER);
}

static void forget_parent(void) {
    memset(&server, 0, sizeof server);
}

JP_CALL_ON_FORK(forget_parent);
