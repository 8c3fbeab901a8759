/* A JIT may guard its code with a memory protection key, which bars signal handlers and most
 * threads from even reading it. Each architecture implements this header. */
#ifndef JP_ARCH_PROTECTION_KEYS_H
#define JP_ARCH_PROTECTION_KEYS_H

/* Lets this thread read, but not write, memory under any key. In a handler that lasts until
 * it returns. So it is only for handlers and for jitprof's own threads. */
void jp_keys_allow_reading(void);

#endif
