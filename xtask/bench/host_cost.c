// Measures what HIP calls cost the host: host_cost LIBRARY BUNDLE [MEASUREMENT...]
//
// It prints a name and a number on each line: nanoseconds, bytes, a count, a ratio or a percentage. Those of its
// start-up always come first. It knows nothing of either runtime, and needs no software GPU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <immintrin.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Each builds on those before it.
#include "probes.h"
#include "calls.h"
#include "floors.h"
#include "scenes.h"
#include "growth.h"

static const struct { const char *name; void (*run)(void); } SCENES[] = {
    {"threads", two_threads},  {"copies", large_copies},          {"idle", idle},
    {"wait", long_wait},       {"allocations", many_allocations}, {"kernels", many_kernels},
    {"streams", many_streams}, {"nodes", large_graphs},           {"library", large_library},
    {"leak", many_launches},   {"counts", mark_calls},            {"one-replay", one_replay},
    {"one-mixed-replay", one_mixed_replay},
    {0}};

static bool is_among(const char *name, char **words) {
  while (*words && strcmp(*words, name)) words++;
  return *words;
}

int main(int count, char **words) {
  if (count < 3) fail("usage: host_cost LIBRARY BUNDLE [MEASUREMENT...]", count);
  FILE *file = fopen(words[2], "rb");
  if (!file || !fread(bundle, 1, sizeof bundle, file) || !feof(file)) fail("cannot read the bundle", 0);
  sched_getaffinity(0, sizeof all_cores, &all_cores);
  start_up(words[1]);
  // Threads that a runtime starts for a large copy may have every core.
  if (!is_among("copies", words + 3)) each_thread(separate_cores);

  for (int i = 0; SCENES[i].name; i++)
    if (is_among(SCENES[i].name, words + 3)) SCENES[i].run();
  for (const struct work *work = CALLS; work->name; work++)
    if (is_among(work->name, words + 3)) report(work->name, cost_of(work));
  for (const struct work *work = PM4_CALLS; work->name; work++)
    if (is_among(work->name, words + 3)) report(work->name, cost_of(work));
  for (const struct work *work = FLOORS; work->name; work++)
    if (is_among(work->name, words + 3)) {
      if (!ring) take_ring();
      report(work->name, cost_of(work));
    }
  fflush(stdout);
  _exit(0);
}
