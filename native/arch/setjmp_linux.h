/* glibc's setjmp. Each architecture implements this header. */
#ifndef JP_ARCH_SETJMP_LINUX_H
#define JP_ARCH_SETJMP_LINUX_H

#include <setjmp.h>
#include <stdint.h>

/* Where a jump lands. glibc keeps both words XORed with one secret of the process's. */
typedef struct {
    uintptr_t sp, address;
} jp_jump_target;

/* Still with the secret. */
jp_jump_target jp_setjmp_target(const struct __jmp_buf_tag *buffer);

/* setjmp must return into its caller's own frame, so these are assembly. Each calls the function
 * below with its own number, and then jumps to what that returns, with the arguments unchanged. */
void jp_setjmp_hook_0(void), jp_setjmp_hook_1(void), jp_setjmp_hook_2(void);
void *jp_jumps_before_setjmp(uintptr_t sp, uintptr_t address, int number);

#endif
