/* Clients open and close streams while the program records, pauses, suspends its threads as for a
 * fork, and adds and removes sections. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/format.h"
#include "live/control.h"
#include "live/protocol.h"
#include "recorder/recorder.h"
#include "require.h"

/* ThreadSanitizer knows of one table of descriptors, and takes the same number in two tables for a
 * race. So under it, jitprof's threads keep the program's. */
#ifdef __SANITIZE_THREAD__
#define syscall(number, ...) ((number) == 436 /* close_range */ ? 0 : syscall(number, __VA_ARGS__))
#endif
#include "os/own_threads_linux.c"

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static atomic_bool is_done;
static atomic_uint streams_read, sections_read;

typedef struct {
    jp_reply head;
    char bytes[1 << 16]; /* the first ones */
} reply;

static bool exchange(const jp_request *request, reply *reply) {
    int channel = socket(AF_UNIX, SOCK_STREAM, 0);
    bool is_answered = connect(channel, (struct sockaddr *)&address, sizeof address) == 0 &&
                       send(channel, request, sizeof *request, MSG_NOSIGNAL) > 0 &&
                       recv(channel, reply, sizeof *reply, MSG_WAITALL) >= (int)sizeof reply->head;
    close(channel);
    return is_answered;
}

static enum jp_status ask(jp_request request, reply *reply) {
    request.mark = JP_CONTROL_MARK;
    memset(reply, 0, sizeof *reply);
    while (!exchange(&request, reply))
        usleep(1000);
    REQUIRE(reply->head.mark == JP_CONTROL_MARK);
    return reply->head.status;
}

static void use_stream(uint32_t options, bool stops_it) {
    reply reply;
    REQUIRE(!ask((jp_request){.verb = JP_OPEN_STREAM, .options = options, .rate = 5000}, &reply));
    uint32_t id = reply.head.id;
    usleep(15000);
    if (stops_it)
        ask((jp_request){.verb = JP_STOP_STREAM, .id = id}, &reply);
    enum jp_status status = ask((jp_request){.verb = JP_READ_STREAM, .id = id}, &reply);
    if (status != JP_NO_SUCH_STREAM) { /* as when the machine has held this thread up for long */
        REQUIRE(status == JP_DONE && memcmp(reply.bytes, JP_MAGIC, JP_MAGIC_SIZE) == 0);
        REQUIRE(reply.head.is_last || !stops_it);
        atomic_fetch_add(&streams_read, 1);
    }
    REQUIRE(!ask((jp_request){.verb = JP_CLOSE_STREAM, .id = id}, &reply));
}

static void use_sections(void) {
    reply reply;
    REQUIRE(!ask((jp_request){.verb = JP_ASK_SECTIONS}, &reply));
    usleep(2000);
    REQUIRE(!ask((jp_request){.verb = JP_READ_SECTIONS, .id = reply.head.id}, &reply));
    if (memmem(reply.bytes, sizeof reply.bytes, "12 cells", 8))
        atomic_fetch_add(&sections_read, 1);
}

static void *be_client(void *first) {
    static const uint32_t kinds[] = {0, JP_OPTION_WALL, JP_OPTION_THREAD_DUMP};
    for (uintptr_t turn = (uintptr_t)first; !atomic_load(&is_done); turn++) {
        use_stream(kinds[turn % 3], turn % 2);
        use_sections();
    }
    return NULL;
}

static const char *describe(void *text) {
    return text;
}

static void *be_runtime(void *unused) {
    while (!atomic_load(&is_done)) {
        jitprof_section *section = jitprof_add_section("heap", describe, "12 cells");
        for (volatile int i = 0; i < 100000; i++)
            jitprof_safe_point();
        jitprof_remove_section(section);
    }
    return unused;
}

int main(void) {
    snprintf(address.sun_path, sizeof address.sun_path, "/tmp/jitprof-%u/%d", geteuid(), getpid());
    jitprof_section *lasting = jitprof_add_section("cells", describe, "12 cells");
    REQUIRE(jitprof_listen() == 0 && jitprof_listen() == 0);
    pthread_t others[3];
    for (uintptr_t i = 0; i < 3; i++)
        pthread_create(&others[i], NULL, i ? be_client : be_runtime, (void *)i);
    for (int round = 0; round < 12 || streams_read < 30 || sections_read < 3; round++) {
        REQUIRE(jp_recorder_start("own.jitprof", 3000, 0, round % 2 ? JP_IN_WALL_MODE : 0) == 0);
        jitprof_pause();
        jitprof_safe_point();
        jitprof_resume();
        usleep(20000);
        if (round % 3 == 0) {
            jp_background_suspend();
            jp_background_resume();
        }
        REQUIRE(jp_recorder_stop() == 0);
        usleep(10000);
    }
    atomic_store(&is_done, true);
    for (int i = 0; i < 3; i++)
        pthread_join(others[i], NULL);
    jitprof_remove_section(lasting);
    jp_control_stop();
    REQUIRE(access(address.sun_path, F_OK) != 0);
}
