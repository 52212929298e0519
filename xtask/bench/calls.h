// The runtime under test, and the calls that are measured.

typedef struct { unsigned x, y, z; } dim3;

#define HIP_FUNCTIONS(F)                                                                                                \
  F(int, hipMalloc, void *, size_t) F(int, hipFree, void *) F(int, hipHostMalloc, void *, size_t, unsigned)             \
  F(int, hipPointerGetAttributes, void *, const void *) F(int, hipSetDeviceFlags, unsigned)                             \
  F(int, hipMemcpy, void *, const void *, size_t, int) F(int, hipMemcpyAsync, void *, const void *, size_t, int, void *) \
  F(int, hipModuleLoadData, void **, const void *) F(int, hipModuleUnload, void *)                                      \
  F(int, hipModuleGetFunction, void **, void *, const char *)                                                           \
  F(int, hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,   \
    void **, void **)                                                                                                   \
  F(int, hipLaunchKernel, const void *, dim3, dim3, void **, size_t, void *)                                            \
  F(int, __hipPushCallConfiguration, dim3, dim3, size_t, void *)                                                        \
  F(int, __hipPopCallConfiguration, dim3 *, dim3 *, size_t *, void **)                                                  \
  F(void *, __hipRegisterFatBinary, const void *)                                                                       \
  F(void, __hipRegisterFunction, void *, const void *, const char *, const char *, int, void *, void *, void *, void *, \
    void *)                                                                                                             \
  F(int, hipStreamCreate, void **) F(int, hipStreamDestroy, void *) F(int, hipStreamSynchronize, void *)                \
  F(int, hipDeviceSynchronize, void) F(int, hipEventCreate, void **) F(int, hipEventRecord, void *, void *)             \
  F(int, hipStreamBeginCapture, void *, int) F(int, hipStreamEndCapture, void *, void **)                               \
  F(int, hipGraphInstantiate, void **, void *, void *, char *, size_t) F(int, hipGraphLaunch, void *, void *)           \
  F(int, hipGraphExecDestroy, void *) F(int, hipGraphDestroy, void *) F(int, hipGraphGetNodes, void *, void **, size_t *) \
  F(int, hipGraphExecKernelNodeSetParams, void *, void *, const void *) F(int, hipGraphExecUpdate, void *, void *, void **, int *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
HIP_FUNCTIONS(DECLARE)
#define HIP(call) do { int code = call; if (code) fail(#call, code); } while (0)

enum { TO_DEVICE = 1, TO_HOST = 2, GRAPH_KERNELS = 200, SMALL_COPY = 4096 };

static _Alignas(4096) char bundle[1 << 17];
static void *module, *function, *stream, *event;
static float *x, *y, a = 2;
static unsigned n = 64;
static void *arguments[] = {&y, &x, &a, &n};

static void launch_on(void *on) { HIP(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, on, arguments, NULL)); }
static void module_launch(void) { launch_on(stream); }

// The three calls that the compiler makes of <<<>>>.
static void launch_by_stub(const void *host_stub) {
  dim3 grid = {1, 1, 1}, block = {64, 1, 1};
  size_t lds;
  void *on;
  HIP(__hipPushCallConfiguration(grid, block, 0, stream));
  HIP(__hipPopCallConfiguration(&grid, &block, &lds, &on));
  HIP(hipLaunchKernel(host_stub, grid, block, arguments, lds, on));
}

static void chevron_launch(void) { launch_by_stub(chevron_launch); }

static void *register_image(const void *image) {
  struct wrapper { unsigned magic, version; const void *image, *unused; } *wrapper = malloc(sizeof *wrapper);
  *wrapper = (struct wrapper){0x48495046, 1, image};
  return __hipRegisterFatBinary(wrapper);
}

static void register_kernel(void *image, const void *host_stub) {
  __hipRegisterFunction(image, host_stub, "axpy", "axpy", -1, 0, 0, 0, 0, 0);
}

static void synchronise(void) { HIP(hipStreamSynchronize(stream)); }
static void launch_and_synchronise(void) { module_launch(), synchronise(); }
static void launch_and_record(void) { module_launch(); HIP(hipEventRecord(event, stream)); }

static void malloc_and_free(void) {
  void *memory;
  HIP(hipMalloc(&memory, 64 << 10));
  HIP(hipFree(memory));
}

static void load_and_unload(void) {
  void *loaded, *kernel;
  HIP(hipModuleLoadData(&loaded, bundle));
  HIP(hipModuleGetFunction(&kernel, loaded, "axpy"));
  HIP(hipModuleUnload(loaded));
}

static void create_and_destroy(void) {
  void *created;
  HIP(hipStreamCreate(&created));
  HIP(hipStreamDestroy(created));
}

static void small_copy(void) {
  static void *source, *target;
  if (!source) {
    HIP(hipHostMalloc(&source, SMALL_COPY, 0));
    HIP(hipMalloc(&target, SMALL_COPY));
  }
  HIP(hipMemcpyAsync(target, source, SMALL_COPY, TO_DEVICE, stream));
}

static void *capture(int kernels) {
  void *graph;
  HIP(hipStreamBeginCapture(stream, 0));
  while (kernels--) module_launch();
  HIP(hipStreamEndCapture(stream, &graph));
  return graph;
}

static void replay(void) {
  static void *executable;
  if (!executable) HIP(hipGraphInstantiate(&executable, capture(GRAPH_KERNELS), NULL, NULL, 0));
  HIP(hipGraphLaunch(executable, stream));
}

static void replay_long(void) {
  static void *executable;
  if (!executable) HIP(hipGraphInstantiate(&executable, capture(10 * GRAPH_KERNELS), NULL, NULL, 0));
  HIP(hipGraphLaunch(executable, stream));
}

static void one_replay(void) { replay(), synchronise(); }

// Two kernels take turns. A factor that is no number leaves one in `y` too, which opens the gate.
static void one_mixed_replay(void) {
  void *gate, *graph, *executable;
  HIP(hipModuleGetFunction(&gate, module, "gate"));
  a = __builtin_nanf("");
  HIP(hipStreamBeginCapture(stream, 0));
  for (int i = 0; i < GRAPH_KERNELS / 2; i++) {
    module_launch();
    HIP(hipModuleLaunchKernel(gate, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&y}, NULL));
  }
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  HIP(hipGraphLaunch(executable, stream));
  synchronise();
}

static void capture_and_destroy(void) { HIP(hipGraphDestroy(capture(GRAPH_KERNELS))); }

// Each step gives every kernel another argument, as a token's position does.
static void set_arguments_and_replay(void) {
  static void *executable, *nodes[GRAPH_KERNELS];
  if (!executable) {
    void *graph = capture(GRAPH_KERNELS);
    HIP(hipGraphGetNodes(graph, nodes, &(size_t){GRAPH_KERNELS}));
    HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  }
  // hipKernelNodeParams
  struct { dim3 block; void **extra, *function; dim3 grid; void **arguments; unsigned lds; } parameters = {
      {64, 1, 1}, NULL, function, {1, 1, 1}, arguments, 0};
  a = -a;
  for (int i = 0; i < GRAPH_KERNELS; i++) HIP(hipGraphExecKernelNodeSetParams(executable, nodes[i], &parameters));
  HIP(hipGraphLaunch(executable, stream));
}

// The same change, made as llama.cpp makes it.
static void recapture_and_replay(void) {
  static void *executable;
  void *culprit;
  int verdict;
  a = -a;
  void *graph = capture(GRAPH_KERNELS);
  if (!executable) HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  HIP(hipGraphExecUpdate(executable, graph, &culprit, &verdict));
  HIP(hipGraphLaunch(executable, stream));
  HIP(hipGraphDestroy(graph));
}

static void upload_and_synchronise(void) {
  static unsigned token, *target;
  if (!target) HIP(hipMalloc(&target, sizeof token));
  token++;
  HIP(hipMemcpyAsync(target, &token, sizeof token, TO_DEVICE, stream));
  synchronise();
}

// Those with a floor come last, so that each meets the machine in the same mood as its floor.
static const struct work CALLS[] = {
    {"malloc", malloc_and_free, 32, 0},
    {"module", load_and_unload, 2, 0},
    {"stream", create_and_destroy, 4, 0},
    {"small-copy", small_copy, 32, 1, synchronise},
    {"tiny-upload", upload_and_synchronise, 8, 0},
    {"capture", capture_and_destroy, 2, 0},
    {"update", set_arguments_and_replay, 1, GRAPH_KERNELS, synchronise},
    {"recapture", recapture_and_replay, 1, GRAPH_KERNELS, synchronise},
    {"record", launch_and_record, 32, 1, synchronise},
    {"graph", replay, 4, GRAPH_KERNELS, synchronise},
    {"synchronise", launch_and_synchronise, 8, 1},
    {"chevrons", chevron_launch, BATCH, 1, synchronise},
    {"launch", module_launch, BATCH, 1, synchronise},
    {0}};

// For a process whose graphs are PM4, and so one packet each.
static const struct work PM4_CALLS[] = {
    {"pm4-graph", replay, 4, 1, synchronise},
    {"pm4-long-graph", replay_long, 4, 1, synchronise},
    {"pm4-recapture", recapture_and_replay, 1, 1, synchronise},
    {0}};

// From nothing to the first kernel's end.
static void start_up(const char *path) {
  // The model starts when its topology is first read, and that is no part of either runtime.
  FILE *topology = fopen("/sys/devices/virtual/kfd/kfd/topology/system_properties", "r");
  if (topology) fclose(topology);
  double memory = resident_without_model(), start = now();
  void *library = dlopen(path, RTLD_NOW);
  if (!library) fail(dlerror(), 0);
#define FIND(result, name, ...) if (!(name = dlsym(library, #name))) fail(#name, 0);
  HIP_FUNCTIONS(FIND)
  HIP(hipStreamCreate(&stream));
  HIP(hipMalloc(&x, 256));
  HIP(hipMalloc(&y, 256));
  HIP(hipModuleLoadData(&module, bundle));
  HIP(hipModuleGetFunction(&function, module, "axpy"));
  launch_and_synchronise();
  report("start", now() - start);
  report("ioctls", ioctl_count);
  report("resident", resident_without_model() - memory);
  await_packets(1);
  register_kernel(register_image(bundle), chevron_launch);
  HIP(hipEventCreate(&event));
}
