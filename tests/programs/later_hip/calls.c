/* Libraries, batches in graphs, clusters, attributes, limits and the log. argv[1] is the kernel `squares`. It needs two
   GPUs. */
#include "later.h"

typedef struct { unsigned operation; void *address; uint64_t value; unsigned flags; uint64_t rest[2]; } Step;
typedef struct { void *context; unsigned count; Step *steps; unsigned flags; } Batch;
typedef struct { dim3 grid, block; size_t lds; void *stream, *attributes; unsigned count; } Config;
enum { WAIT_32 = 1, WRITE_32, WRITE_64 = 5, EQUAL = 1, INCREMENT = 0x1000, SCRATCH_MAX = 0x1001, SCRATCH };

int hipLibraryLoadData(void **, const void *, void *, void *, unsigned, void *, void *, unsigned);
int hipLibraryGetKernel(void **, void *, const char *), hipKernelGetAttribute(int *, int, void *, int device);
int hipLaunchCooperativeKernel(void *, dim3, dim3, void **, unsigned, void *), hipFuncSetAttribute(void *, int, int);
int hipOccupancyMaxActiveClusters(int *, void *, Config *), hipOccupancyMaxPotentialClusterSize(int *, void *, Config *);
int hipStreamBatchMemOp(void *, unsigned, Step *, unsigned), hipGraphGetNodes(void *, void **, size_t *);
int hipGraphBatchMemOpNodeGetParams(void *, Batch *), hipGraphExecBatchMemOpNodeSetParams(void *, void *, Batch *);
int hipGraphInstantiateWithFlags(void **, void *, uint64_t), hipGraphLaunch(void *, void *);
int hipDeviceGetLimit(size_t *, int), hipDeviceSetLimit(int, size_t), hipDeviceReset(void), hipRuntimeGetVersion(int *);
int hipExtSetLoggingParams(size_t, size_t, size_t), hipExtEnableLogging(void), hipExtDisableLogging(void);
int hipTexRefSetBorderColor(void *, float *), hipTexRefGetBorderColor(float *, void *);
int hipMipmappedArrayCreate(void **, void *, unsigned), hipMipmappedArrayGetMemoryRequirements(size_t *, void *, int);
int hipGraphCreate(void **, unsigned), hipGraphAddBatchMemOpNode(void **, void *, void **, size_t, Batch *), hipCtxGetCurrent(void **);
const char *hipGetErrorName(int);
void __hipGetPCH(const char **, unsigned *);

/* A library goes to the device that is current at its first lookup, even if its image is gone by then. */
static void *library_kernel(const char *path) {
  void *image = read_image(path), *library, *kernel;
  int value;
  CHECK(hipLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));
  memset(image, 0, 4096);
  CHECK(hipSetDevice(1) || hipLibraryGetKernel(&kernel, library, "squares") || hipKernelGetAttribute(&value, 0, kernel, 1));
  check_squares(kernel, NULL);
  int *words = pinned(BYTES), offset = 8;
  CHECK(hipLaunchCooperativeKernel(kernel, ONE, (dim3){ITEMS, 1, 1}, (void *[]){&words, &words, &offset}, 0, NULL));
  EXPECT(!hipDeviceSynchronize() && words[ITEMS - 1] == 8);
  return kernel;
}

static void clusters(void *kernel) {
  enum { WIDTH = 11, POLICY = 15 };
  Config config = {ONE, ONE};
  int number = 1;
  REFUSED(hipOccupancyMaxActiveClusters(&number, kernel, &config), CLUSTER_SIZE);
  REFUSED(hipOccupancyMaxPotentialClusterSize(&number, kernel, &config), CLUSTER_SIZE);
  config.lds = 1 << 20, number = 1;
  EXPECT(!hipOccupancyMaxPotentialClusterSize(&number, kernel, &config) && number == 0);
  CHECK(hipFuncSetAttribute(kernel, WIDTH, 1) || hipFuncSetAttribute(kernel, POLICY, 2));
  REFUSED(hipFuncSetAttribute(kernel, WIDTH, 2), CLUSTER_SIZE);
}

static void batches(void) {
  volatile uint64_t *words = pinned(24);
  Step steps[] = {{WRITE_32, (void *)words, 2, INCREMENT}, {WAIT_32, (void *)(words + 1), 1, EQUAL}, {WRITE_64, (void *)(words + 2), 1ull << 40}};
  void *stream, *graph, *node, *executable;
  size_t nodes = 2;
  Batch seen;
  CHECK(hipStreamCreate(&stream) || hipStreamBeginCapture(stream, 0) || hipStreamBatchMemOp(stream, 3, steps, 0));
  EXPECT(!hipStreamEndCapture(stream, &graph) && !hipGraphGetNodes(graph, NULL, &nodes) && nodes == 1);
  memset(steps, 0, sizeof steps);
  CHECK(hipGraphGetNodes(graph, &node, &nodes) || hipGraphInstantiateWithFlags(&executable, graph, 0) || hipGraphLaunch(executable, stream));
  while (words[0] != 2) continue;
  EXPECT(hipStreamQuery(stream) == NOT_READY && words[2] == 0);
  words[1] = 1;
  EXPECT(!hipStreamSynchronize(stream) && words[2] == 1ull << 40);
  EXPECT(!hipGraphBatchMemOpNodeGetParams(node, &seen) && seen.count == 3 && seen.steps[1].flags == EQUAL);
  seen.steps[0].value = 10, seen.count = 1, words[1] = 0;
  CHECK(hipGraphExecBatchMemOpNodeSetParams(executable, node, &seen) || hipGraphLaunch(executable, stream) || hipStreamSynchronize(stream));
  EXPECT(words[0] == 12);
}

/* More unrelated nodes than a device has queues. All but the last become waits for its write. */
static void writes_become_waits(void) {
  enum { NODES = 6 };
  uint64_t *word = pinned(8);
  void *graph, *nodes[NODES], *executable;
  Step step = {WRITE_32, word, 1};
  Batch batch = {NULL, 1, &step};
  CHECK(hipCtxGetCurrent(&batch.context) || hipGraphCreate(&graph, 0));
  for (int i = 0; i < NODES; i++) CHECK(hipGraphAddBatchMemOpNode(&nodes[i], graph, NULL, 0, &batch));
  CHECK(hipGraphInstantiateWithFlags(&executable, graph, 0) || hipGraphLaunch(executable, NULL) || hipDeviceSynchronize());
  *word = 0, step = (Step){WAIT_32, word, 1, EQUAL};
  for (int i = 0; i < NODES - 1; i++) CHECK(hipGraphExecBatchMemOpNodeSetParams(executable, nodes[i], &batch));
  EXPECT(!hipGraphLaunch(executable, NULL) && !hipDeviceSynchronize() && *word == 1);
}

static void answers(void) {
  const char *header = "";
  unsigned size = 1;
  __hipGetPCH(&header, &size), __hipGetPCH(NULL, NULL);
  EXPECT(!header && !size);

  int value, attributes[][2] = {{93, 1}, {94, 1}, {95, 0}, {10021, 0}, {10022, 0}};
  for (int i = 0; i < 5; i++) EXPECT(!hipDeviceGetAttribute(&value, attributes[i][0], 0) && value == attributes[i][1]);
  EXPECT(!hipRuntimeGetVersion(&value) && value / 100000 == 715);
  EXPECT(!strcmp(hipGetErrorName(916), "hipErrorStreamDetached") && !strcmp(hipGetErrorName(1055), "hipErrorTbd"));

  char reference[88] = {0};
  float colour[4] = {1, 2, 3, 4}, seen[4];
  EXPECT(!hipTexRefSetBorderColor(reference, colour) && !hipTexRefGetBorderColor(seen, reference) && !memcmp(seen, colour, 16));
  struct { size_t sides[3]; unsigned format, channels, flags; } shape = {{256, 256}, 3, 1};
  void *mipmap;
  size_t needs[2], first, most, now;
  CHECK(hipMipmappedArrayCreate(&mipmap, &shape, 2) || hipMipmappedArrayGetMemoryRequirements(needs, mipmap, 0));
  EXPECT(needs[0] == 256 && needs[1] >= 4 * (256 * 256 + 128 * 128));
  REFUSED(hipMipmappedArrayGetMemoryRequirements(needs, NULL, 0), INVALID_HANDLE);

  CHECK(hipDeviceGetLimit(&first, SCRATCH) || hipDeviceGetLimit(&most, SCRATCH_MAX));
  EXPECT(0 < first && first < most && hipDeviceSetLimit(SCRATCH, most + 1) == INVALID_VALUE);
  EXPECT(!hipDeviceSetLimit(SCRATCH, 1024) && !hipDeviceGetLimit(&now, SCRATCH) && now == 1024);
  EXPECT(!hipDeviceReset() && !hipDeviceGetLimit(&now, SCRATCH) && now == first);
}

int main(int count, char **words) {
  clusters(library_kernel(words[count - 1]));
  batches(), writes_become_waits(), answers();
  /* Only the middle call is logged. */
  CHECK(hipExtSetLoggingParams(3, 0, -1) || hipSetDevice(0) || hipExtEnableLogging() || hipSetDevice(1));
  CHECK(hipExtDisableLogging() || hipSetDevice(0));
  puts("ok");
}
