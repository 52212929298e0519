/* HIP and HSA in one process. The arguments are a case, HIP's major release and a code object.
   Both libraries are opened locally, unless the program was linked with them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Every argument is one word, which spares this program both libraries' headers. */
#pragma GCC diagnostic ignored "-Wint-conversion"
#define HSA(name, ...) call(hsa(), "hsa_" #name, (long[11]){__VA_ARGS__})
#define HIP(name, ...) call(hip(), "hip" #name, (long[11]){__VA_ARGS__})
#define EXPECT(expression, wanted) expect(__LINE__, #expression, (long)(expression), (long)(wanted))
#define OK(expression) EXPECT(expression, 0)

enum { NOT_SUPPORTED = 47, INVALID_ALLOCATION = 0x1003, OUT_OF_RESOURCES = 0x1008, NOT_INITIALIZED = 0x100b };
enum { UNKNOWN, ALLOCATED, LOCKED, ATTACHED, RESERVED = 5 };
enum { ANY_DIRECTION = 4, BDFID = 0xa006, BELOW = 2, WORDS = 192, BYTES = 4 * WORDS };

static const char *major, *code_object;

static void expect(int line, const char *expression, long found, long wanted) {
  if (found != wanted) fprintf(stderr, "line %d: %s is %#lx, not %#lx\n", line, expression, found, wanted), exit(1);
}

static void *library(void **place, const char *stem, const char *version) {
  char name[64];
  snprintf(name, sizeof name, "%s.so.%s", stem, version);
  if (!*place && !(*place = dlopen(name, RTLD_NOW | RTLD_LOCAL))) fprintf(stderr, "%s\n", dlerror()), exit(1);
  return *place;
}

static void *hsa(void) { static void *handle; return library(&handle, "libhsa-runtime64", "1"); }
static void *hip(void) { static void *handle; return library(&handle, "libamdhip64", major); }

static int call(void *library, const char *name, long *a) {
  int (*function)(long, ...) = dlsym(library, name);
  return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

typedef struct { long count, handles[8]; } List;
static int append(long handle, List *list) { return list->handles[list->count++] = handle, 0; }

/* The CPU is agent 0. */
static List agents(void) { List list = {0}; OK(HSA(iterate_agents, append, &list)); return list; }
static long agent(int number) { return agents().handles[number]; }

static int *allocate(int owner, size_t size) {
  List pools = {0};
  int *memory;
  OK(HSA(amd_agent_iterate_memory_pools, agent(owner), append, &pools));
  OK(HSA(amd_memory_pool_allocate, pools.handles[0], size, 0, &memory));
  EXPECT((long)memory % 4096, 0);
  return memory;
}

typedef struct { unsigned size, type; void *base, *host_base; size_t bytes; void *user_data; long owner; } Info;
static Info info(void *address) { Info it = {sizeof it}; OK(HSA(amd_pointer_info, address, &it)); return it; }

static long new_signal(long value) { long signal; OK(HSA(signal_create, value, 0, 0, &signal)); return signal; }
static int await_below(long signal, long value) { return HSA(signal_wait_scacquire, signal, BELOW, value, -1, 0); }

static void copy(void *target, void *source, size_t size) {
  long signal = new_signal(1);
  OK(HSA(amd_memory_async_copy, target, agent(1), source, agent(1), size, 0, 0, signal));
  OK(await_below(signal, 1));
  OK(HSA(signal_destroy, signal));
}

static void write_squares(int *memory) {
  void *module, *function;
  int offset = 7, *indices;
  void *arguments[] = {&indices, &memory, &offset};
  OK(HIP(HostMalloc, &indices, BYTES, 0));
  for (int at = 0; at < WORDS; at++) indices[at] = at;
  OK(HIP(ModuleLoad, &module, code_object));
  OK(HIP(ModuleGetFunction, &function, module, "squares"));
  OK(HIP(ModuleLaunchKernel, function, 3, 1, 1, 64, 1, 1, 0, 0, arguments, 0));
  OK(HIP(DeviceSynchronize));
}

static void expect_squares(int *memory) {
  int host[WORDS] = {0};
  OK(HSA(memory_copy, host, memory, BYTES));
  for (int at = 0; at < WORDS; at++) EXPECT(host[at], at * at + 7);
}

/* A kernel of HIP's writes HSA's memory, which HSA copies to HIP's. */
static void share(int *of_hsa) {
  int version, *of_hip, last;
  OK(HIP(RuntimeGetVersion, &version));
  EXPECT(version / 10000000, atoi(major));
  write_squares(of_hsa);
  OK(HIP(Malloc, &of_hip, BYTES));
  Info it = info(of_hip + 5);
  EXPECT(it.type, ALLOCATED), EXPECT(it.base, of_hip), EXPECT(it.bytes, BYTES), EXPECT(it.owner, agent(1));
  copy(of_hip, of_hsa, BYTES);
  OK(HIP(Memcpy, &last, of_hip + 191, 4, ANY_DIRECTION));
  EXPECT(last, 191 * 191 + 7);
  OK(HIP(Free, of_hip));
  EXPECT(info(of_hip).type, UNKNOWN);
  /* The last error is the release's own: from HIP 7 on, a success does not hide it. */
  EXPECT(HIP(SetDevice, 9), 101);
  OK(HIP(SetDevice, 0));
  EXPECT(HIP(GetLastError), atoi(major) >= 7 ? 101 : 0);
}

static void hsa_first(void) {
  OK(HSA(init));
  int *memory = allocate(1, BYTES);
  dlclose(hsa());
  share(memory);
}

static void hsa_loaded_first(void) {
  EXPECT(HSA(iterate_agents, append, 0), NOT_INITIALIZED);
  OK(HIP(Free, 0));
  share(allocate(1, BYTES));
}

static void hip_first(void) {
  OK(HIP(Free, 0));
  /* HIP has started HSA, and no shut-down undoes that. */
  int *memory = allocate(1, BYTES);
  OK(HSA(init));
  OK(HSA(shut_down));
  EXPECT(HSA(shut_down), NOT_INITIALIZED);
  share(memory);
}

static void hip_loaded_first(void) { hip(), hsa_first(); }

static void shut_down(void) {
  static int host[WORDS];
  void *locked;
  OK(HSA(init));
  OK(HSA(init));
  int *memory = allocate(1, BYTES);
  OK(HSA(amd_memory_lock, host, BYTES, 0, 0, &locked));
  OK(HSA(shut_down));
  OK(HSA(amd_memory_fill, memory, 42, WORDS));
  copy(locked, memory, BYTES);
  EXPECT(host[WORDS - 1], 42);
  /* Host memory, mapped for the host. */
  List pools = {0};
  long handle, access[] = {3, agent(0)};
  int *range;
  OK(HSA(amd_agent_iterate_memory_pools, agent(0), append, &pools));
  OK(HSA(amd_vmem_address_reserve, &range, 1 << 30, 0, 0));
  OK(HSA(amd_vmem_handle_create, pools.handles[0], 4096, 1, 0, &handle));
  OK(HSA(amd_vmem_map, range, 4096, 0, handle, 0));
  OK(HSA(amd_vmem_set_access, range, 4096, access, 1));
  range[3] = 1;
  EXPECT(info(range).owner, agent(0));
  OK(HSA(shut_down));
  EXPECT(HSA(amd_memory_fill, memory, 42, WORDS), NOT_INITIALIZED);
  OK(HSA(init));
  EXPECT(info(range).type, UNKNOWN);
  EXPECT(info(memory).type, UNKNOWN), EXPECT(HSA(amd_memory_fill, host, 0, 1), INVALID_ALLOCATION);
  OK(HSA(shut_down));
  hsa_loaded_first();
}

static pid_t in_child(void (*work)(void)) {
  pid_t child = fork();
  if (!child) work(), _exit(0);
  return child;
}

static void await_child(pid_t child) { int status; EXPECT(waitpid(child, &status, 0), child), OK(status); }

static void start_afresh(void) {
  EXPECT(HSA(iterate_agents, append, 0), NOT_INITIALIZED);
  OK(HSA(init));
  share(allocate(1, BYTES));
}

static void be_refused(void) {
  void *memory;
  EXPECT(HSA(init), NOT_INITIALIZED);
  EXPECT(HSA(memory_copy, &memory, &memory, 8), NOT_INITIALIZED);
  EXPECT(HIP(Malloc, &memory, 8), 3);
}

static void forks(void) {
  OK(HSA(init));
  await_child(in_child(start_afresh));
  int *memory = allocate(1, BYTES);
  await_child(in_child(be_refused));
  share(memory);
  await_child(in_child(be_refused));
  expect_squares(memory);
}

static int bus_of(int number) { int id; OK(HSA(agent_get_info, agent(number), BDFID, &id)); return id >> 8; }

/* Prints the PCI bus of each GPU that HSA has, and then of each that HIP has. */
static void buses(void) {
  int count = 0;
  char address[20];
  OK(HSA(init));
  if (getenv("LATER")) setenv("HIP_VISIBLE_DEVICES", getenv("LATER"), 1);
  for (int number = 1; number < agents().count; number++) {
    int *memory = allocate(number, BYTES), word = 0;
    EXPECT(info(memory).owner, agent(number));
    OK(HSA(amd_memory_fill, memory, bus_of(number), 1));
    copy(&word, memory, 4);
    printf("%02x ", word);
  }
  HIP(GetDeviceCount, &count);
  for (int device = 0; device < count; device++)
    OK(HIP(DeviceGetPCIBusId, address, 20, device)), printf("| %.2s ", address + 5);
}

/* Data goes round both GPUs and the host, whether or not HIP sees the second, or it has a link to the first. */
static void two_gpus(void) {
  static int host[WORDS];
  int *locked;
  OK(HIP(Free, 0));
  int *first = allocate(1, BYTES), *second = allocate(2, BYTES), *again = allocate(1, BYTES), *pinned = allocate(0, BYTES);
  OK(HSA(amd_memory_lock, host, BYTES, 0, 0, &locked));
  write_squares(first);
  copy(second, first, BYTES), copy(locked, second, BYTES), copy(pinned, second, BYTES), copy(again, second, BYTES);
  expect_squares(host), expect_squares(pinned), expect_squares(again);
  long user = agent(1);
  OK(HSA(amd_memory_fill, second, 0, WORDS));
  EXPECT(HSA(amd_agents_allow_access, 1, &user, 0, second), getenv("UNLINKED") ? OUT_OF_RESOURCES : 0);
  if (!getenv("UNLINKED")) write_squares(second), expect_squares(second);
}

static int down[2];

static void attach(void) {
  char handles[2][32];
  int *memory;
  long signal;
  setenv("HIP_VISIBLE_DEVICES", "1", 1);
  OK(HSA(init));
  EXPECT(read(down[0], handles, sizeof handles), sizeof handles);
  OK(HSA(amd_ipc_memory_attach, handles[0], BYTES, 0, 0, &memory));
  OK(HSA(amd_ipc_signal_attach, handles[1], &signal));
  EXPECT(info(memory).type, ATTACHED);
  int *own = allocate(2, BYTES);
  copy(own, memory, BYTES);
  expect_squares(own);
  OK(HSA(amd_memory_fill, own, 5, WORDS));
  copy(memory, own, BYTES);
  OK(HSA(amd_ipc_memory_detach, memory));
  HSA(signal_subtract_screlease, signal, 1);
}

static void processes(void) {
  char handles[2][32];
  int *memory, word;
  long signal;
  OK(pipe(down));
  pid_t child = in_child(attach);
  OK(HIP(Malloc, &memory, BYTES));
  write_squares(memory);
  OK(HSA(amd_signal_create, 1, 0, 0, 2, &signal));
  OK(HSA(amd_ipc_memory_create, memory, BYTES, handles[0]));
  OK(HSA(amd_ipc_signal_create, signal, handles[1]));
  EXPECT(write(down[1], handles, sizeof handles), sizeof handles);
  await_child(child);
  OK(await_below(signal, 1));
  OK(HIP(Memcpy, &word, memory + 191, 4, ANY_DIRECTION));
  EXPECT(word, 5);
}

/* What a library does through HSA neither waits for the program's work, nor changes what its calls do. */
static void independence(void) {
  static int host[4096];
  int *flag, *device, *part, *again;
  void *stream, *graph;
  OK(HIP(HostMalloc, &flag, 4, 0));
  OK(HIP(Malloc, &device, sizeof host));
  int *own = allocate(1, BYTES);
  write_squares(own);
  OK(HSA(amd_memory_lock, host + 100, BYTES, 0, 0, &part));
  OK(HSA(amd_memory_lock, host + 100, 2 * BYTES, 0, 0, &again));
  OK(HIP(Memcpy, device, host + 100, sizeof host - 400, ANY_DIRECTION));
  OK(HIP(HostRegister, host, sizeof host, 0));
  OK(HIP(HostUnregister, host));

  OK(HIP(StreamWaitValue32, 0, flag, 1, 1, -1));
  OK(HIP(StreamCreateWithFlags, &stream, 1));
  OK(HIP(StreamBeginCapture, stream, 0));
  copy(part, own, BYTES);
  OK(HSA(amd_memory_pool_free, allocate(1, 1 << 20)));
  OK(HIP(StreamEndCapture, stream, &graph));
  expect_squares(host + 100);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);

  OK(HSA(amd_memory_unlock, host + 100));
  EXPECT(info(host + 100).type, getenv("HSA_USE_SVM") ? LOCKED : UNKNOWN);
  OK(HSA(amd_memory_fill, host + 100, 0, 1));
  OK(HSA(amd_memory_unlock, host + 100));
  EXPECT(HSA(amd_memory_fill, host + 100, 0, 1), INVALID_ALLOCATION);
  OK(HIP(DeviceReset));
  EXPECT(info(device).type, UNKNOWN);
  expect_squares(own);
}

/* UCX stores small messages through the BAR, over what HIP's last kernel has left in the GPU's cache. */
static void host_stores(void) {
  int *device, *pinned;
  OK(HIP(Malloc, &device, 4 * BYTES));
  OK(HIP(HostMalloc, &pinned, 4 * BYTES, 0));
  for (int round = 1; round <= 12; round++) {
    device[0] = round;
    copy(pinned, device, 4 * BYTES);
    EXPECT(pinned[0], round);
    OK(HIP(Memcpy, pinned, device, 4 * BYTES, ANY_DIRECTION));
  }
}

/* After enough launches that are each waited for, the kernel itself carries the wait's signal. */
static void store_then_launch(int *in) {
  void *module, *function, *streams[2];
  int offset = 0, *out;
  void *arguments[] = {&in, &out, &offset};
  OK(HIP(HostMalloc, &out, BYTES, 0));
  OK(HIP(ModuleLoad, &module, code_object));
  OK(HIP(ModuleGetFunction, &function, module, "squares"));
  /* Streams of two priorities never share a queue. */
  for (int at = 0; at < 2; at++) OK(HIP(StreamCreateWithPriority, &streams[at], 1, -at));
  for (int round = 1; round <= 66; round++) {
    void *stream = streams[round % 22 < 2];
    in[0] = round;
    OK(HIP(ModuleLaunchKernel, function, 1, 1, 1, 64, 1, 1, 0, stream, arguments, 0));
    OK(HIP(StreamSynchronize, stream));
    EXPECT(out[0], round * round);
  }
}

/* No HSA is loaded here. */
static void stores_to_pinned(void) {
  const unsigned non_coherent = 0x80000000;
  int *in;
  OK(HIP(HostMalloc, &in, BYTES, non_coherent));
  store_then_launch(in);
}

static void stores_to_device(void) {
  int *in;
  OK(HIP(Malloc, &in, BYTES));
  OK(HSA(init));
  store_then_launch(in);
}

/* RCCL rounds both ends, whatever else lies in those pages. */
static void exports(void) {
  char *first, *small, *large, *mapped;
  long user, offset, size;
  int fd, word = 77, found;
  OK(HIP(Malloc, &first, 4)), OK(HIP(Malloc, &small, 4)), OK(HIP(Malloc, &large, 9000));
  user = agent(1);
  for (int round = 0; round < 4; round++, word++) {
    char *buffer = round % 2 ? large : small, *start = buffer - (long)buffer % 4096;
    long length = (buffer + (round % 2 ? 9000 : 4) - start + 4095) / 4096 * 4096;
    if (round == 2) OK(HIP(Free, first));
    OK(HIP(Memcpy, buffer, &word, 4, ANY_DIRECTION)), OK(HIP(DeviceSynchronize));
    EXPECT(HSA(amd_portable_export_dmabuf, start, length + (1 << 20), &fd, &offset), INVALID_ALLOCATION);
    OK(HSA(amd_portable_export_dmabuf, start, length, &fd, &offset));
    OK(HSA(amd_interop_map_buffer, 1, &user, fd, 0, &size, &mapped));
    copy(&found, mapped + offset + (buffer - start), 4);
    EXPECT(found, word);
    OK(HSA(amd_interop_unmap_buffer, mapped)), OK(HSA(amd_portable_close_dmabuf, fd));
  }
}

static int access_of(void *address, long user) { int it; OK(HSA(amd_vmem_get_access, address, &it, user)); return it; }

static void virtual_memory(void) {
  OK(HSA(init));
  long users[] = {agent(0), agent(1)}, handle, pool;
  int *range, type;
  OK(HSA(amd_vmem_address_reserve, &range, 8192, 0, 0));
  for (int round = 0; round < 4; round++) {
    List pools = {0};
    Info it = info(range + 9);
    EXPECT(it.type, RESERVED), EXPECT(it.base, 0), EXPECT(it.host_base, range), EXPECT(it.bytes, 8192);
    OK(HSA(amd_agent_iterate_memory_pools, users[round / 2], append, &pools));
    OK(HSA(amd_vmem_handle_create, pools.handles[round % 2], 4096, round % 2 == 0, 0, &handle));
    OK(HSA(amd_vmem_map, range, 4096, 0, handle, 0));
    OK(HSA(amd_vmem_handle_release, handle));
    OK(HSA(amd_vmem_retain_alloc_handle, &handle, range));
    OK(HSA(amd_vmem_get_alloc_properties_from_handle, handle, &pool, &type));
    EXPECT(pool, pools.handles[round % 2]), EXPECT(type, round % 2 == 0);
    EXPECT(access_of(range, users[0]), 0);
    OK(HSA(amd_agents_allow_access, 2, users, 0, range));
    EXPECT(access_of(range, users[0]), 3), EXPECT(access_of(range, users[1]), 3);
    write_squares(range);
    EXPECT(range[3], 16);
    OK(HSA(amd_vmem_unmap, range, 4096)), OK(HSA(amd_vmem_handle_release, handle));
  }
}

static void flags(void) {
  struct { int type, device; void *on_device, *on_host; int is_managed; unsigned flags; } attributes;
  unsigned flags;
  OK(HSA(init));
  OK(HIP(HostGetFlags, &flags, allocate(0, BYTES)));
  OK(HIP(PointerGetAttributes, &attributes, allocate(1, BYTES)));
  EXPECT(flags, 0), EXPECT(attributes.flags, 0);
}

#ifdef INTERPOSES
static void *seen_address;
static size_t seen_size;

int hsa_amd_memory_pool_allocate(long pool, size_t size, unsigned flags, void **address) {
  int status = HSA(amd_memory_pool_allocate, pool, size, flags, address);
  seen_address = *address, seen_size = size;
  return status;
}

int hsa_amd_memory_pool_free(void *address) {
  seen_address = address, seen_size = -info(address).bytes;
  return HSA(amd_memory_pool_free, address);
}

int hsa_amd_vmem_unmap(void *address, size_t size) {
  seen_address = address, seen_size = size;
  return HSA(amd_vmem_unmap, address, size);
}

/* As with AMD's HIP, whoever hooks HSA's functions sees each allocation after it is made, and before it ends. */
static void hooks(void) {
  void *memory;
  size_t pitch;
  hsa();
  for (int form = 0; form < 4; form++) {
    OK(form == 0 ? HIP(MallocAsync, &memory, 512, 0) : form == 1 ? HIP(MallocPitch, &memory, &pitch, 256, 2) : HIP(Malloc, &memory, 512));
    EXPECT(seen_address, memory), EXPECT(seen_size, 512), EXPECT(info(memory).bytes, 512);
    OK(form == 0 ? HIP(FreeAsync, memory, 0) : form == 3 ? HIP(DeviceReset) : HIP(Free, memory));
    EXPECT(seen_address, memory), EXPECT(seen_size, -512), EXPECT(info(memory).type, UNKNOWN);
  }
  int on_device[8] = {1, 0, 1};
  void *handle;
  OK(HIP(MemAddressReserve, &memory, 16384, 0, 0, 0)), OK(HIP(MemCreate, &handle, 8192, on_device, 0));
  OK(HIP(MemMap, memory, 8192, 0, handle, 0));
  seen_size = 0;
  EXPECT(HIP(MemUnmap, memory, 4096), 1), EXPECT(seen_size, 0);
  OK(HIP(MemUnmap, memory, 8192));
  EXPECT(seen_address, memory), EXPECT(seen_size, 8192);
}
#endif

static void stubs(void) {
  OK(HSA(init));
  for (int round = 0; round < 2; round++) EXPECT(HSA(queue_create, agent(1), 64), NOT_SUPPORTED);
  EXPECT(HSA(amd_memory_pool_free, 64), INVALID_ALLOCATION);
}

static void no_driver(void) { EXPECT(HSA(init), OUT_OF_RESOURCES); }

int main(int count, char **arguments) {
#define CASE(name) if (!strcmp(arguments[1], #name)) return name(), puts("ok"), 0
  major = arguments[2], code_object = arguments[3];
  CASE(hsa_first); CASE(hsa_loaded_first); CASE(hip_first); CASE(hip_loaded_first); CASE(shut_down); CASE(forks);
  CASE(buses); CASE(two_gpus); CASE(processes); CASE(independence); CASE(host_stores); CASE(stubs); CASE(no_driver);
  CASE(stores_to_pinned); CASE(stores_to_device); CASE(exports); CASE(virtual_memory); CASE(flags);
#ifdef INTERPOSES
  CASE(hooks);
#endif
  return 2;
}
