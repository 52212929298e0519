/* Counts the allocations and system calls of one thread. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes.h"

static _Thread_local volatile int allocations, system_calls;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **memory, size_t alignment, size_t size) {
  return allocations++, !(*memory = __libc_memalign(alignment, size));
}

static void on_system_call(int signal) { system_calls++; }

/* From here on, each system call of this thread is counted and not made. */
static void trap_system_calls(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static void *stream;
static int repeats = 10000, counted_allocations, counted_system_calls;

static void *repeat(void *work) {
  ((void (*)(void))work)();
  CHECK(hipStreamSynchronize(stream));
  trap_system_calls();
  allocations = 0;
  for (int i = 0; i < repeats; i++) ((void (*)(void))work)();
  counted_allocations = allocations, counted_system_calls = system_calls;
  /* A thread's usual exit makes other calls. */
  return (void *)syscall(SYS_exit, 0);
}

/* Runs `work` once and waits for `stream`, and then prints what `repeats` more runs cost. */
static void measure(const char *name, void (*work)(void)) {
  pthread_t thread;
  signal(SIGSYS, on_system_call);
  CHECK(pthread_create(&thread, NULL, repeat, work));
  CHECK(pthread_join(thread, NULL));
  printf("%s: %d allocations, %d system calls\n", name, counted_allocations, counted_system_calls);
}
