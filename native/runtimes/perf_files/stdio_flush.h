/* A runtime that writes through stdio may hold its entries back until the process has exited. */
#ifndef JP_PERF_FILES_STDIO_FLUSH_H
#define JP_PERF_FILES_STDIO_FLUSH_H

/* Flushes the streams of this process's perf map and jitdumps, but for those that are in use. It
 * takes stdio's lock on its list of streams, so the caller must not hold JP_LOCK_ANNOUNCED. */
void jp_writers_flush(void);

#endif
