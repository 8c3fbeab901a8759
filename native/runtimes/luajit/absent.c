#include "runtimes/luajit/luajit.h"

jp_luajit_offsets jp_luajit_layout;

const char *jp_luajit_follow(uintptr_t lua_loadx) {
    (void)lua_loadx;
    return "jitprof knows it only on Linux x86-64";
}

void jp_luajit_unfollow(void) {
}

void jp_luajit_probe_capture(int is_wanted) {
    (void)is_wanted;
}

const char *jp_luajit_probe_result(void) {
    return "";
}
