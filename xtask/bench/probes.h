// What the benchmark sees of its own process. It learns of the runtime's queues by standing in for ioctl and mmap.

static void fail(const char *why, long code) {
  fprintf(stderr, "host_cost: %s (%ld)\n", why, code);
  _exit(1);
}

static double read_clock(clockid_t clock) {
  struct timespec t;
  return clock_gettime(clock, &t) ? 0 : t.tv_sec * 1e9 + t.tv_nsec;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }

// ---- Queues ----

enum { MAX_QUEUES = 64, AQL = 2 };

// The start of kfd_ioctl_create_queue_args.
static struct queue {
  uint64_t (*ring)[8];
  _Atomic uint64_t *write_index, *read_index;
  uint64_t doorbell_offset;
  uint32_t ring_bytes, gpu, type, percentage, priority, id;
} queues[MAX_QUEUES];
static int queue_count;
static _Atomic int ioctl_count;
static char *doorbells;

int ioctl(int fd, unsigned long request, void *argument) {
  static int (*next)(int, unsigned long, void *);
  if (!next) next = dlsym(RTLD_NEXT, "ioctl");
  int result = next(fd, request, argument);
  const unsigned create_queue = 'K' << 8 | 2, destroy_queue = 'K' << 8 | 3, number = request & 0xffff;
  ioctl_count++;
  if (!result && number == create_queue && queue_count < MAX_QUEUES) queues[queue_count++] = *(struct queue *)argument;
  for (int i = 0; number == destroy_queue && i < queue_count; i++)
    if (queues[i].id == *(uint32_t *)argument) queues[i] = queues[--queue_count];
  return result;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  static void *(*next)(void *, size_t, int, int, int, off_t);
  if (!next) next = dlsym(RTLD_NEXT, "mmap");
  void *mapped = next(address, size, protection, flags, fd, offset);
  if (queue_count && (uint64_t)offset == (queues[0].doorbell_offset & ~0x1fffull)) doorbells = mapped;
  return mapped;
}

// A copy engine's queue counts bytes, of which a copy takes at least 28.
static uint64_t packets_taken(void) {
  uint64_t total = 0;
  for (int i = 0; i < queue_count; i++) total += *queues[i].read_index / (queues[i].type == AQL ? 1 : 28);
  return total;
}

// It makes no HIP call, so work that a runtime holds back never arrives.
static void await_packets(uint64_t total) {
  for (double start = now(), waited; packets_taken() < total; _mm_pause()) {
    if ((waited = now() - start) > 30e9) fail("work did not reach the device", total - packets_taken());
    if (waited > 1e6) sched_yield();
  }
}

static void await_empty_rings(void) {
  for (int i = 0; i < queue_count; i++)
    while (queues[i].type == AQL && *queues[i].read_index < *queues[i].write_index) usleep(100);
}

// ---- Threads ----

// Calls `visit` with each thread's id and name.
static void each_thread(void (*visit)(pid_t, const char *)) {
  glob_t threads;
  if (glob("/proc/self/task/*/comm", 0, NULL, &threads)) fail("cannot list the threads", 0);
  for (size_t i = 0; i < threads.gl_pathc; i++) {
    char name[32];
    FILE *file = fopen(threads.gl_pathv[i], "r");
    if (file && fgets(name, sizeof name, file)) visit(atoi(threads.gl_pathv[i] + strlen("/proc/self/task/")), name);
    if (file) fclose(file);
  }
  globfree(&threads);
}

static double cpu_total;

static void add_cpu_time(pid_t thread, const char *name) {
  // The clock that pthread_getcpuclockid gives for a thread.
  if (strncmp(name, "kfd-sim", 7)) cpu_total += read_clock(~(unsigned)thread << 3 | 6);
}

// Nanoseconds, of all threads but the model's.
static double cpu_time(void) { return cpu_total = 0, each_thread(add_cpu_time), cpu_total; }

static cpu_set_t all_cores;

// A real command processor takes no core from the caller, so the model's gets one of its own.
static void separate_cores(pid_t thread, const char *name) {
  cpu_set_t others = all_cores, last;
  if (strcmp(name, "kfd-sim-cp\n") || CPU_COUNT(&others) < 2) return;
  int core = CPU_SETSIZE - 1;
  while (!CPU_ISSET(core, &others)) core--;
  CPU_CLR(core, &others);
  CPU_ZERO(&last);
  CPU_SET(core, &last);
  sched_setaffinity(thread, sizeof last, &last);
  sched_setaffinity(0, sizeof others, &others);
}

// ---- Memory ----

// Resident bytes of the mappings whose line has `text` in it or, with `has` false, of the others.
static double resident(const char *text, bool has) {
  FILE *file = fopen("/proc/self/smaps", "r");
  double total = 0;
  bool counts = false;
  char line[4400];
  for (unsigned long start, end, kib; file && fgets(line, sizeof line, file);) {
    if (sscanf(line, "%lx-%lx", &start, &end) == 2) counts = !!strstr(line, text) == has;
    else if (counts && sscanf(line, "Rss: %lu", &kib) == 1) total += kib * 1024.0;
  }
  if (!file || fclose(file)) fail("cannot read smaps", 0);
  return total;
}

static double resident_without_model(void) { return resident("libkfd_sim", false); }

// ---- Measuring ----

enum { BATCH = 256, BATCHES = 300, WARM_UP = 80 };

static void report(const char *name, double value) { printf("%s\t%.3f\n", name, value); }

static int ascending(const void *left, const void *right) {
  return (*(double *)left > *(double *)right) - (*(double *)left < *(double *)right);
}

static double median(double *values, int count) { return qsort(values, count, sizeof *values, ascending), values[count / 2]; }

struct work {
  const char *name;
  void (*call)(void);
  // Calls in a batch, and the fewest packets that each must bring to the device.
  int batch, packets;
  // What ends a batch.
  void (*after)(void);
};

// The median of the batches' means. Only the calls are timed, and not the wait after them.
static double cost_of(const struct work *work) {
  double times[BATCHES];
  for (int round = -WARM_UP; round < BATCHES; round++) {
    uint64_t before = packets_taken();
    double start = now();
    for (int i = 0; i < work->batch; i++) work->call();
    if (round >= 0) times[round] = (now() - start) / work->batch;
    if (work->packets) await_packets(before + work->batch * work->packets);
    if (work->after) work->after();
  }
  return median(times, BATCHES);
}
