/* Hearing of each longjmp and exception, so that the guest frames that it leaves end with it. */
#ifndef JP_SAMPLING_JUMPS_H
#define JP_SAMPLING_JUMPS_H

/* Redirects the calls of setjmp, longjmp and the unwinder in every library. Both are cheap if none
 * has been loaded since, and the second does nothing before the first has been called. They wait
 * for the loader, so they are for the program's threads, holding no lock of ours. */
void jp_jumps_watch(void);
void jp_jumps_watch_new_libraries(void);

#endif
