/* Processes that are short of something, or do not have the driver to themselves. */
#include "hosts.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

int hipMallocManaged(void *memory, size_t size, unsigned flags);
int hipMallocAsync(void *memory, size_t size, void *stream);
int hipMemAddressReserve(void *address, size_t size, size_t alignment, void *wish, unsigned long long flags);
int hipIpcGetMemHandle(void *handle, void *memory);
int hipDeviceGetPCIBusId(char *text, int size, int device);
int hipConfigureCall(dim3 grid, dim3 block, size_t lds, void *stream);
int hipSetupArgument(const void *value, size_t size, size_t offset);
int hipGraphCreate(void **graph, unsigned flags);
int hipGraphAddEmptyNode(void **node, void *graph, void **after, size_t count);
int hipMalloc3DArray(void **array, const int format[5], ...);

/* Prints what a program sees first, and what it sees if it asks again. */
static void list(void) {
  for (int round = 0; round < 2; round++) {
    int devices = 0, error = hipGetDeviceCount(&devices);
    char bus[20];
    printf("%d %s", error, error ? barehipGetLastErrorMessage() : "");
    for (int device = 0; device < devices; device++) hipDeviceGetPCIBusId(bus, sizeof bus, device), printf("[%s]", bus);
    printf("\n");
    if (!error && round) register_count(), use_gpu();
  }
}

enum { UNDISTURBED = 7 };

static void open_twice(void) {
  int devices;
  if (hipGetDeviceCount(&devices) == SUCCESS) {
    EXPECT(devices == 2);
    exit(UNDISTURBED);
  }
  EXPECT(SAYS("Cannot allocate memory"));
  EXPECT(hipGetDeviceCount(&devices) == SUCCESS && devices == 2);
  use_gpu();
}

/* The software GPU reads its options when a process first opens it. */
static void each_step_of_opening_fails(void) {
  int recoveries = 0;
  register_count();
  for (int call = 1; call <= 50; call++) {
    char options[100];
    snprintf(options, sizeof options, "strict-ring,fail=any:ENOMEM:%d", call);
    setenv("KFD_SIM_OPTIONS", options, 1);
    int status = in_child(open_twice);
    /* Opening must have ended well before the last. */
    EXPECT(status == UNDISTURBED || (status == 0 && call < 45));
    recoveries += status == 0;
  }
  EXPECT(recoveries >= 20);
}

static void set_limit(int resource, rlim_t value) {
  struct rlimit limit;
  EXPECT(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = value;
  EXPECT(setrlimit(resource, &limit) == 0);
}

static int spare[256], spares;

static void take_all_descriptors(void) {
  while ((spare[spares] = dup(2)) >= 0) spares++;
}

static void no_descriptors(void) {
  int devices, refusals = 0;
  char handle[64];
  void *memory;
  register_count();
  /* The software GPU starts here, and takes a descriptor of its own. */
  close(open("/dev/kfd", O_RDWR));
  set_limit(RLIMIT_NOFILE, 200);
  take_all_descriptors();
  for (; hipGetDeviceCount(&devices) != SUCCESS; refusals++) {
    EXPECT(SAYS("Too many open files") && spares > 0);
    close(spare[--spares]);
  }
  EXPECT(refusals >= 3 && devices == 2);
  take_all_descriptors();
  use_gpu();
  OK(hipMalloc(&memory, 100));
  EXPECT(hipIpcGetMemHandle(handle, memory) != SUCCESS && SAYS("Too many open files"));
  while (spares > 0) close(spare[--spares]);
  OK(hipIpcGetMemHandle(handle, memory));
}

static void little_address_space(void) {
  const size_t LIMIT = 1500 << 20;
  void *memory, *blocks[64];
  int taken = 0;
  register_count();
  set_limit(RLIMIT_AS, LIMIT);
  use_gpu();
  EXPECT(hipMalloc(&memory, LIMIT) == OUT_OF_MEMORY && SAYS("ulimit -v"));
  EXPECT(hipHostMalloc(&memory, LIMIT, 0) == OUT_OF_MEMORY && hipMallocManaged(&memory, LIMIT, 1) == OUT_OF_MEMORY);
  EXPECT(hipMallocAsync(&memory, LIMIT, NULL) == OUT_OF_MEMORY);
  EXPECT(hipMemAddressReserve(&memory, LIMIT, 0, NULL, 0) == OUT_OF_MEMORY);
  while (hipMalloc(&blocks[taken], 64 << 20) == SUCCESS) EXPECT(++taken < 64);
  EXPECT(taken > 0 && hipGetLastError() == OUT_OF_MEMORY);
  while (taken > 0) OK(hipFree(blocks[--taken]));
  OK(hipMalloc(&memory, 64 << 20));
  use_gpu();
}

static void absurd_sizes(void) {
  void *memory, *graph, *node = NULL;
  register_count();
  OK(hipGraphCreate(&graph, 0) || hipConfigureCall(ONE, ONE, 0, NULL));
  for (size_t *size = (size_t[]){(size_t)1 << 47, (size_t)1 << 62, SIZE_MAX / 2, SIZE_MAX - 4095, SIZE_MAX, 0}; *size; size++) {
    struct { size_t width, height, depth; } extent = {*size, *size, *size};
    EXPECT(hipMalloc(&memory, *size) && hipHostMalloc(&memory, *size, 0) && hipMallocManaged(&memory, *size, 1));
    EXPECT(hipMallocAsync(&memory, *size, NULL) && hipMemAddressReserve(&memory, *size, 0, NULL, 0));
    EXPECT(hipMalloc3DArray(&memory, (int[5]){32}, extent, 0));
    EXPECT(hipSetupArgument(&node, *size, 0) && hipSetupArgument(&node, 8, *size));
    EXPECT(hipGraphAddEmptyNode(&node, graph, &node, *size));
  }
  use_gpu();
}

static int has_no_threads;

/* Stands in for `ulimit -u`, which does not bind root. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *data) {
  __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
  return has_no_threads ? EAGAIN : real(thread, attributes, work, data);
}

static void no_threads(void) {
  char handle[64];
  void *out;
  register_count();
  /* The software GPU needs its own thread. */
  use_gpu();
  has_no_threads = 1;
  OK(hipMalloc(&out, 8));
  EXPECT(run_with_scratch(out) != SUCCESS && SAYS("thread"));
  EXPECT(run_with_hostcall(out) != SUCCESS && SAYS("thread"));
  EXPECT(hipLaunchHostFunc(NULL, set_flag, NULL) != SUCCESS && SAYS("thread"));
  EXPECT(hipIpcGetMemHandle(handle, out) != SUCCESS);
  use_gpu();
  has_no_threads = 0;
  start_helpers();
  OK(hipIpcGetMemHandle(handle, out));
}

/* The requests of `kfd_ioctl.h` with which AMD's runtime starts. */
struct acquire_vm { uint32_t drm_fd, gpu_id; };
struct runtime_enable { uint64_t r_debug; uint32_t mode_mask, capabilities_mask; };
struct create_event { uint64_t page; uint32_t words[6]; };

static void be_turned_away(void) {
  int devices;
  EXPECT(hipGetDeviceCount(&devices) == NO_DEVICE && SAYS("another GPU runtime in this process") && SAYS("load only one"));
  EXPECT(hipGetDeviceCount(&devices) == NO_DEVICE && SAYS("another GPU runtime in this process"));
}

static void second_gpu_is_held(void) {
  struct acquire_vm request = {open("/dev/dri/renderD129", O_RDWR)};
  EXPECT(fscanf(fopen("/sys/devices/virtual/kfd/kfd/topology/nodes/2/gpu_id", "r"), "%u", &request.gpu_id) == 1);
  EXPECT(ioctl(open("/dev/kfd", O_RDWR), _IOW('K', 0x15, struct acquire_vm), &request) == 0);
  be_turned_away();
}

static void errors_are_taken(void) {
  EXPECT(ioctl(open("/dev/kfd", O_RDWR), _IOWR('K', 0x25, struct runtime_enable), &(struct runtime_enable){0, 1}) == 0);
  be_turned_away();
}

static void events_are_taken(void) {
  EXPECT(ioctl(open("/dev/kfd", O_RDWR), _IOWR('K', 0x08, struct create_event), &(struct create_event){0}) == 0);
  be_turned_away();
}

static void another_runtime(void) {
  EXPECT(in_child(second_gpu_is_held) == 0 && in_child(errors_are_taken) == 0 && in_child(events_are_taken) == 0);
}

SCENARIOS(SCENARIO(list), SCENARIO(each_step_of_opening_fails), SCENARIO(no_descriptors), SCENARIO(little_address_space),
          SCENARIO(absurd_sizes), SCENARIO(no_threads), SCENARIO(another_runtime))
