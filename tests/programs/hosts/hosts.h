/* What the programs in this folder share. Each takes the name of a scenario, and runs in the tests' folder. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../probes.h"

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, NOT_READY = 600 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
#define PER_THREAD_STREAM ((void *)2)

const char *barehipGetLastErrorMessage(void);
int hipGetDeviceCount(int *count);
int hipDeviceSynchronize(void);
int hipFree(void *memory);
int hipHostMalloc(void *memory, size_t size, unsigned flags);
int hipStreamDestroy(void *stream);
int hipEventCreate(void **event);
int hipEventRecord(void *event, void *stream);
int hipEventDestroy(void *event);
int hipModuleLoad(void **module, const char *path);
int hipModuleUnload(void *module);
int hipLaunchHostFunc(void *stream, void (*function)(void *), void *data);
void __hipUnregisterFatBinary(void *binary);

/* It does not call `exit`, since it is also used while that runs. */
#define EXPECT(condition)                                                                        \
  do {                                                                                           \
    if (!(condition))                                                                            \
      dprintf(2, "line %d: %s (%s)\n", __LINE__, #condition, barehipGetLastErrorMessage()), _exit(1); \
  } while (0)
#define OK(call) EXPECT((call) == SUCCESS)
#define SAYS(words) (strstr(barehipGetLastErrorMessage(), words) != NULL)

static void *register_count(void) { return register_kernel(read_image("kernels/probes.bundle"), count, "count"); }

static int launch_count(unsigned *total, void *stream) {
  return hipLaunchKernel(count, ONE, ONE, (void *[]){&total}, 0, stream);
}

static unsigned word_at(unsigned *device) {
  unsigned word;
  OK(hipMemcpy(&word, device, sizeof word, DEVICE_TO_HOST));
  return word;
}

/* Memory, a fill, a kernel and a copy all work. */
static void use_gpu(void) {
  unsigned *total;
  OK(hipMalloc(&total, sizeof *total));
  OK(hipMemset(total, 0, sizeof *total));
  OK(launch_count(total, NULL));
  EXPECT(word_at(total) == 1);
  OK(hipFree(total));
}

/* Launches one work-item of a kernel of hip-rt's tests, from `file`, with up to five words. */
static int run(const char *file, const char *name, void *stream, size_t words[5]) {
  char path[200];
  void *module, *function, *params[] = {words, words + 1, words + 2, words + 3, words + 4};
  snprintf(path, sizeof path, "../crates/hip-rt/tests/%s.gfx90a.co", file);
  OK(hipModuleLoad(&module, path));
  OK(hipModuleGetFunction(&function, module, name));
  return hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, params, NULL);
}

static int run_with_scratch(unsigned *out) { return run("runtime/kernels/suite", "private_64", NULL, (size_t[5]){(size_t)out}); }

/* Asks the thread that serves hostcalls for one byte. */
static int run_with_hostcall(void *out) { return run("kernels/hostcalls", "call", NULL, (size_t[5]){(size_t)out, 0, 1, 3, 0}); }

/* Holds the null stream until the result is set. */
static atomic_uint *gate(void) {
  atomic_uint *flag;
  OK(hipHostMalloc(&flag, sizeof *flag, 0));
  *flag = 0;
  OK(run("runtime/kernels/suite", "gate", NULL, (size_t[5]){(size_t)flag}));
  return flag;
}

static void set_flag(void *flag) { *(atomic_uint *)flag = 1; }

/* Starts each kind of helper thread, and leaves the GPU idle. */
static void start_helpers(void) {
  static atomic_uint has_run;
  void *out;
  OK(hipMalloc(&out, 8));
  OK(run_with_scratch(out));
  OK(run_with_hostcall(out));
  OK(hipLaunchHostFunc(NULL, set_flag, &has_run));
  OK(hipDeviceSynchronize());
  EXPECT(has_run);
}

/* The exit status of a child that runs `work` and then `exit`, or 128 and its signal. One that hangs is ended. */
static int in_child(void (*work)(void)) {
  int status;
  pid_t child = fork();
  EXPECT(child >= 0);
  if (child == 0) alarm(50), work(), exit(0);
  EXPECT(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static pthread_t start(void *(*work)(void *), void *data) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, work, data) == 0);
  return thread;
}

struct scenario { const char *name; void (*run)(void); };
#define SCENARIO(name) {#name, name}

/* Defines `main`, which runs the named one. */
#define SCENARIOS(...)                                                           \
  int main(int argc, char **argv) {                                              \
    for (struct scenario *it = (struct scenario[]){__VA_ARGS__, {0}}; it->name; it++) \
      if (strcmp(it->name, argv[1]) == 0) return it->run(), puts("done"), 0;     \
    return 2;                                                                    \
  }
