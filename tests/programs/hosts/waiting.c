/* What waiting and idling cost, and signals meanwhile. */
#include "hosts.h"

#include <sys/mman.h>

int hipSetDevice(int device);

struct usage { long helpers, wake_ups, ticks; };

/* Of all threads but the software GPU's. Helpers must have the program's signals blocked. */
static struct usage usage(void) {
  struct usage sum = {0};
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *thread; (thread = readdir(threads));) {
    char path[300], line[1000], name[100] = "";
    long user, system, switches;
    unsigned long blocked;
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
    FILE *file = thread->d_name[0] == '.' ? NULL : fopen(path, "r");
    if (!file) continue;
    EXPECT(fscanf(file, "%*d (%99[^)]) %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %ld", name, &user, &system) == 3);
    fclose(file);
    if (strncmp(name, "kfd-sim", 7) == 0) continue;
    int is_helper = strncmp(name, "hip-", 4) == 0;
    sum.helpers += is_helper, sum.ticks += user + system;
    for (file = fopen(strcat(path, "us"), "r"); fgets(line, sizeof line, file);) {
      if (sscanf(line, "voluntary_ctxt_switches: %ld", &switches) == 1) sum.wake_ups += switches;
      if (is_helper && sscanf(line, "SigBlk: %lx", &blocked) == 1)
        for (int *it = (int[]){SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGPROF, SIGRTMIN, 0}; *it; it++)
          EXPECT(blocked >> (*it - 1) & 1);
    }
    fclose(file);
  }
  closedir(threads);
  return sum;
}

static long milliseconds(long ticks) { return ticks * 1000 / sysconf(_SC_CLK_TCK); }

static void idle(void) {
  int devices;
  OK(hipGetDeviceCount(&devices));
  for (int device = 0; device < devices; device++) {
    OK(hipSetDevice(device));
    start_helpers();
  }
  struct usage before = usage();
  sleep(2);
  struct usage after = usage();
  EXPECT(after.helpers == 3 * devices);
  /* Ticks are sampled, so a thread that woke at all may be charged one. */
  EXPECT(milliseconds(after.ticks - before.ticks) <= 20);
  EXPECT(after.wake_ups - before.wake_ups < 20 * devices);
}

static void *open_in_a_second(void *flag) { return sleep(1), set_flag(flag), NULL; }

static double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void long_wait(void) {
  for (int i = 0; i < 10000; i++) {
    void *event;
    OK(hipEventCreate(&event) || hipEventRecord(event, NULL));
  }
  OK(hipDeviceSynchronize());
  atomic_uint *flag = gate();
  start(open_in_a_second, flag);
  double before = thread_seconds();
  OK(hipDeviceSynchronize());
  EXPECT(*flag && thread_seconds() - before < 0.05);
}

static atomic_uint handled;
static pthread_t waiter;

static void handle(int signal) { handled++; }

static void *pester(void *flag) {
  for (unsigned sent = 1; sent <= 50; sent++) {
    pthread_kill(waiter, SIGUSR1);
    while (handled < sent) usleep(500);
  }
  return set_flag(flag), NULL;
}

static void signals_during_a_wait(void) {
  waiter = pthread_self();
  for (int restarts = 0; restarts < 2; restarts++) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = restarts * SA_RESTART}, NULL);
    atomic_uint *flag = gate();
    handled = 0;
    pthread_t pest = start(pester, flag);
    OK(hipDeviceSynchronize());
    EXPECT(*flag && handled == 50);
    pthread_join(pest, NULL);
  }
}

static atomic_uint *guarded;

static void unguard(int signal) { mprotect(guarded, 4096, PROT_READ | PROT_WRITE); }

static void signals_and_helpers(void) {
  sigset_t set;
  start_helpers();
  /* Blocked only now, so the helpers did not inherit that. One that took it would end the process. */
  sigemptyset(&set), sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGTERM);
  usleep(20000);
  EXPECT(sigwaitinfo(&set, NULL) == SIGTERM);

  /* A callback's own fault reaches the program's handler, as a garbage collector needs. */
  guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, unguard);
  OK(hipLaunchHostFunc(NULL, set_flag, guarded) || hipDeviceSynchronize());
  EXPECT(*guarded);
}

SCENARIOS(SCENARIO(idle), SCENARIO(long_wait), SCENARIO(signals_during_a_wait), SCENARIO(signals_and_helpers))
