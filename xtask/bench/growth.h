// How costs change with the size of a program. Each is reported for a small one and for a large one.
//
// Only barehip is measured. A cost that is logarithmic from 100 to 100,000 grows 2.5 times, which is the limit for every row.

enum { PROBED = 100 };

// Allocations that lie evenly among the live ones.
static void *probed[PROBED];

static void look_up(void) {
  static unsigned turn;
  char attributes[64];
  HIP(hipPointerGetAttributes(attributes, (char *)probed[turn++ % PROBED] + 8));
}

static void replace_allocation(void) {
  static unsigned turn;
  void **place = &probed[turn++ * 37 % PROBED];
  HIP(hipFree(*place));
  HIP(hipMalloc(place, 256));
}

static void null_stream_launch(void) { launch_on(NULL); }
static void synchronise_device(void) { HIP(hipDeviceSynchronize()); }

static void report_sized(const char *scene, const char *name, bool is_large, double value) {
  printf("%s:%s:%s\t%.3f\n", scene, name, is_large ? "large" : "small", value);
}

static void report_costs(const char *scene, bool is_large) {
  static const struct work works[] = {{"launch", chevron_launch, BATCH, 1, synchronise},
                                      {"null", null_stream_launch, BATCH, 1, synchronise_device},
                                      {"lookup", look_up, PROBED},
                                      {"free", replace_allocation, PROBED}};
  for (int i = 0; i < 4; i++) report_sized(scene, works[i].name, is_large, cost_of(&works[i]));
}

// Adds `count` live allocations, and probes those from now on.
static void allocate(int count) {
  for (int i = 0; i < count; i++) HIP(hipMalloc(&probed[i / (count / PROBED)], 256));
}

static void many_allocations(void) {
  allocate(100), report_costs("allocations", false);
  allocate(99900), report_costs("allocations", true);
}

// Registers `count` kernels of one image, and returns the time for each.
static double register_kernels(int count) {
  char (*host_stubs)[16] = malloc(count * sizeof *host_stubs);
  void *image = register_image(bundle);
  double start = now();
  for (int i = 0; i < count; i++) register_kernel(image, host_stubs[i]);
  return (now() - start) / count;
}

static void many_kernels(void) {
  allocate(PROBED);
  report_sized("kernels", "register", false, register_kernels(9));
  report_costs("kernels", false);
  report_sized("kernels", "register", true, register_kernels(9990));
  report_costs("kernels", true);
}

static void many_streams(void) {
  allocate(PROBED);
  report_costs("streams", false);
  for (int i = 1; i < 1000; i++) {
    void *another;
    HIP(hipStreamCreate(&another));
    launch_on(another);
  }
  synchronise_device();
  report_costs("streams", true);
}

static void large_graphs(void) {
  for (int nodes = 1000; nodes <= 100000; nodes *= 100) {
    void *graph = capture(nodes), *executable;
    double times[3];
    for (int i = 0; i < 3; i++) {
      double start = now();
      HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
      times[i] = (now() - start) / nodes;
      uint64_t before = packets_taken();
      HIP(hipGraphLaunch(executable, stream));
      await_packets(before + nodes);
      synchronise();
      HIP(hipGraphExecDestroy(executable));
    }
    HIP(hipGraphDestroy(graph));
    report_sized("nodes", "instantiate", nodes > 1000, median(times, 3));
  }
}

// A library of 100 bundles, each with code objects of 1 MB for five GPUs. All are registered, and one kernel is used.
static void large_library(void) {
  enum { BUNDLES = 100, ENTRY = 1 << 20, COUNT_AT = 24 };
  int file = memfd_create("large-library", 0);
  uint64_t entries, size = 0;
  memcpy(&entries, bundle + COUNT_AT, 8);
  for (int i = 0; i < BUNDLES; i++) {
    char directory[4096], *at = directory + COUNT_AT + 8;
    uint64_t start = size, fields[3];
    memcpy(directory, bundle, sizeof directory);
    size += sizeof directory;
    for (uint64_t entry = 0; entry < entries; entry++, at += sizeof fields + fields[2]) {
      memcpy(fields, at, sizeof fields);
      if (!fields[1]) continue;
      if (pwrite(file, bundle + fields[0], fields[1], size) < 0) fail("cannot write the library", i);
      memcpy(at, (uint64_t[]){size - start, ENTRY}, 16);
      size += ENTRY;
    }
    if (pwrite(file, directory, sizeof directory, start) < 0 || ftruncate(file, size)) fail("cannot write the library", i);
  }
  char *library = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (library == MAP_FAILED || size < 500e6) fail("cannot map the library", size);
  static char host_stubs[BUNDLES];
  for (int i = 0; i < BUNDLES; i++) register_kernel(register_image(library + size / BUNDLES * i), &host_stubs[i]);
  uint64_t before = packets_taken();
  launch_by_stub(&host_stubs[BUNDLES / 2]);
  await_packets(before + 1);
  report("library", resident("large-library", true));
}

static void many_launches(void) {
  // Enough to have been round every ring.
  for (int i = 0; i < 200000; i++) module_launch();
  synchronise();
  double memory = resident_without_model();
  uint64_t before = packets_taken();
  for (int i = 0; i < 10000000; i++) module_launch();
  await_packets(before + 10000000);
  report("leak", resident_without_model() - memory);
}
