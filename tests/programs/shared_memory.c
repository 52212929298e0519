/* The effects of the memory functions that AMD's runtime cannot show on the software GPU, or that only HIP 7 has. */
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probes.h"

enum { DEFAULT_KIND = 4, PINNED = 1, DEVICE = 1, HOST = 2, DESCRIPTOR = 1, READ_WRITE = 3, MIB = 1 << 20 };
enum { INVALID_VALUE = 1, INVALID_DEVICE_POINTER = 17, NOT_SUPPORTED = 801 };

typedef struct { char bytes[64]; } Handle;
typedef struct { int type, id; } Location;
typedef struct { Location location; int flags; } Access;
typedef struct { int type, handle_type; Location location; char rest[72]; } Properties;
typedef struct { int type; intptr_t fd, unused; size_t size; unsigned flags, reserved[16]; } External;
typedef struct { size_t offset, size; unsigned flags, reserved[16]; } ExternalPart;

int hipSetDevice(int device);
int hipDeviceSynchronize(void);
int hipFree(void *memory);
int hipMallocManaged(void *memory, size_t size, unsigned flags);
int hipExtMallocWithFlags(void *memory, size_t size, unsigned flags);
int hipMemGetAddressRange(void *start, size_t *size, void *memory);
int hipEventCreateWithFlags(void **event, unsigned flags);
int hipEventRecord(void *event, void *stream);
int hipEventSynchronize(void *event);
int hipIpcGetMemHandle(Handle *handle, void *memory);
int hipIpcOpenMemHandle(void *memory, Handle handle, unsigned flags);
int hipIpcCloseMemHandle(void *memory);
int hipIpcGetEventHandle(Handle *handle, void *event);
int hipIpcOpenEventHandle(void **event, Handle handle);
int hipMemAddressReserve(void *range, size_t size, size_t alignment, void *wish, uint64_t flags);
int hipMemAddressFree(void *range, size_t size);
int hipMemCreate(void **memory, size_t size, const Properties *properties, uint64_t flags);
int hipMemRetainAllocationHandle(void **memory, void *at);
int hipMemRelease(void *memory);
int hipMemMap(void *at, size_t size, size_t offset, void *memory, uint64_t flags);
int hipMemUnmap(void *at, size_t size);
int hipMemSetAccess(void *at, size_t size, const Access *wishes, size_t count);
int hipMemGetAccess(uint64_t *flags, const Location *location, void *at);
int hipMemExportToShareableHandle(int *fd, void *memory, int type, uint64_t flags);
int hipMemImportFromShareableHandle(void **memory, void *fd, int type);
int hipMemGetHandleForAddressRange(int *fd, void *memory, size_t size, int type, uint64_t flags);
int hipImportExternalMemory(void **external, const External *description);
int hipExternalMemoryGetMappedBuffer(void *memory, void *external, const ExternalPart *part);
int hipDestroyExternalMemory(void *external);
int hipMemPoolCreate(void **pool, const Properties *properties);
int hipMemSetMemPool(Location *location, int type, void *pool);
int hipMemGetMemPool(void **pool, Location *location, int type);
int hipMallocAsync(void *memory, size_t size, void *stream);
int hipFreeAsync(void *memory, void *stream);
int hipMemPoolExportToShareableHandle(int *fd, void *pool, int type, unsigned flags);
int hipMemPoolImportFromShareableHandle(void **pool, void *fd, int type, unsigned flags);
int hipMemPoolExportPointer(Handle *handle, void *memory);
int hipMemPoolImportPointer(void *memory, void *pool, Handle *handle);
int hipMemAdvise_v2(void *memory, size_t size, int advice, Location location);
int hipMemPrefetchAsync_v2(void *memory, size_t size, Location location, unsigned flags, void *stream);
int hipMemPrefetchBatchAsync(void **memories, size_t *sizes, size_t count, Location *locations, size_t *firsts,
                             size_t location_count, uint64_t flags, void *stream);
int hipMemRangeGetAttributes(void **values, size_t *sizes, int *attributes, size_t count, void *memory, size_t size);

#define EXPECT(condition) CHECK(!(condition))

static void increment(void *word) {
  hipGetLastError();
  __hipPushCallConfiguration(ONE, ONE, 0, NULL);
  count(word);
  CHECK(hipGetLastError());
}

static unsigned word_at(const void *address) {
  unsigned word;
  CHECK(hipMemcpy(&word, address, sizeof word, DEFAULT_KIND));
  return word;
}

/* Each process begins with its own runtime, so they part before the first call. */
static void between_processes(void) {
  struct { Handle memory, event, freed; } handles;
  int to_child[2], status;
  char *memory, *freed;
  void *event;
  CHECK(pipe(to_child));
  if (fork() == 0) {
    close(to_child[1]);
    EXPECT(read(to_child[0], &handles, sizeof handles) == sizeof handles);
    CHECK(hipSetDevice(1));
    EXPECT(hipIpcOpenMemHandle(&freed, handles.freed, 1) == INVALID_DEVICE_POINTER);
    CHECK(hipIpcOpenMemHandle(&memory, handles.memory, 1));
    CHECK(hipIpcOpenEventHandle(&event, handles.event));
    CHECK(hipEventSynchronize(event));
    EXPECT(word_at(memory + 8) == 1);
    increment(memory + 8);
    CHECK(hipIpcCloseMemHandle(memory));
    EXPECT(hipIpcCloseMemHandle(memory) == INVALID_VALUE);
    exit(0);
  }
  CHECK(hipMalloc(&freed, 100) || hipMalloc(&memory, 100) || hipMemset(memory, 0, 100));
  CHECK(hipIpcGetMemHandle(&handles.freed, freed) || hipFree(freed));
  CHECK(hipIpcGetMemHandle(&handles.memory, memory));
  CHECK(hipEventCreateWithFlags(&event, 6) || hipIpcGetEventHandle(&handles.event, event));
  increment(memory + 8);
  CHECK(hipEventRecord(event, NULL));
  EXPECT(write(to_child[1], &handles, sizeof handles) == sizeof handles);
  EXPECT(wait(&status) > 0 && status == 0);
  EXPECT(word_at(memory + 8) == 2);
}

static void virtual_memory(void) {
  Properties properties = {PINNED, DESCRIPTOR, {DEVICE, 0}};
  Access access = {{DEVICE, 0}, READ_WRITE};
  char *range, *start;
  void *memory, *imported, *retained;
  uint64_t flags;
  size_t size;
  int fd;
  CHECK(hipMemAddressReserve(&range, 4 * MIB, 0, NULL, 0) || hipMemCreate(&memory, 2 * MIB, &properties, 0));
  CHECK(hipMemExportToShareableHandle(&fd, memory, DESCRIPTOR, 0));
  CHECK(hipMemImportFromShareableHandle(&imported, &fd, DESCRIPTOR) || close(fd));
  CHECK(hipMemMap(range, 2 * MIB, 0, memory, 0) || hipMemMap(range + 2 * MIB, 2 * MIB, 0, imported, 0));
  EXPECT(!hipMemRetainAllocationHandle(&retained, range + 8) && retained == memory);
  CHECK(hipMemRelease(retained) || hipMemRelease(memory) || hipMemRelease(imported));
  EXPECT(!hipMemGetAccess(&flags, &access.location, range) && flags == 0);
  CHECK(hipMemSetAccess(range, 4 * MIB, &access, 1));
  EXPECT(!hipMemGetAccess(&flags, &access.location, range + 3 * MIB) && flags == READ_WRITE);
  EXPECT(!hipMemGetAddressRange(&start, &size, range + 3 * MIB) && start == range + 2 * MIB && size == 2 * MIB);
  CHECK(hipMemset(range, 0, 4));
  increment(range);
  CHECK(hipDeviceSynchronize());
  EXPECT(word_at(range + 2 * MIB) == 1);
  EXPECT(hipMemAddressFree(range, 4 * MIB) == INVALID_VALUE);
  CHECK(hipMemUnmap(range, 4 * MIB) || hipMemAddressFree(range, 4 * MIB));
}

static void descriptors(void) {
  enum { CONTIGUOUS = 4 };
  char *memory, *view;
  void *external;
  int fd;
  CHECK(hipExtMallocWithFlags(&memory, 8192, CONTIGUOUS) || hipMemset(memory + 4096, 7, 4) || hipDeviceSynchronize());
  EXPECT(hipMemGetHandleForAddressRange(&fd, memory + 4096, 4096, 1, 0) == NOT_SUPPORTED);
  CHECK(hipMemGetHandleForAddressRange(&fd, memory, 8192, 1, 0));
  CHECK(hipImportExternalMemory(&external, &(External){1, fd, 0, 8192}) || close(fd));
  EXPECT(hipExternalMemoryGetMappedBuffer(&view, external, &(ExternalPart){4096, 4097}) == INVALID_VALUE);
  CHECK(hipExternalMemoryGetMappedBuffer(&view, external, &(ExternalPart){4096, 4096}));
  CHECK(hipDestroyExternalMemory(external));
  EXPECT(word_at(view) == 0x07070707);
  CHECK(hipFree(view) || hipFree(memory));
}

static void pools(void) {
  Properties properties = {PINNED, DESCRIPTOR, {DEVICE, 0}};
  void *pool, *found, *imported, *memory, *view;
  Handle handle;
  int fd;
  CHECK(hipMemPoolCreate(&pool, &properties) || hipMemSetMemPool(&properties.location, PINNED, pool));
  EXPECT(!hipMemGetMemPool(&found, &properties.location, PINNED) && found == pool);
  CHECK(hipMemPoolExportToShareableHandle(&fd, pool, DESCRIPTOR, 0));
  CHECK(hipMemPoolImportFromShareableHandle(&imported, (void *)(intptr_t)fd, DESCRIPTOR, 0));
  CHECK(hipMallocAsync(&memory, 100, NULL) || hipMemset(memory, 9, 4) || hipDeviceSynchronize());
  CHECK(hipMemPoolExportPointer(&handle, memory) || hipMemPoolImportPointer(&view, imported, &handle));
  EXPECT(view != memory && word_at(view) == 0x09090909);
  CHECK(hipFreeAsync(view, NULL) || hipFreeAsync(memory, NULL));
}

/* Whether the range's preferred place, last prefetch and first two users are these. */
static int is_advised(char *start, size_t size, int preferred, int prefetched, int user) {
  int found[4], attributes[] = {2, 4, 3};
  size_t sizes[] = {4, 4, 8};
  CHECK(hipMemRangeGetAttributes((void *[]){found, found + 1, found + 2}, sizes, attributes, 3, start, size));
  return !memcmp(found, (int[]){preferred, prefetched, user, -2}, sizeof found);
}

static void advice(void) {
  enum { PREFERRED = 3, ACCESSED_BY = 5, ON_HOST = -1, NOWHERE = -2 };
  Location places[] = {{DEVICE, 1}, {HOST, 0}};
  char *managed;
  void *stream;
  CHECK(hipMallocManaged(&managed, 3 * 4096, 1) || hipStreamCreate(&stream));
  CHECK(hipMemAdvise_v2(managed, 4097, PREFERRED, places[0]) || hipMemAdvise_v2(managed, 3 * 4096, ACCESSED_BY, places[1]));
  CHECK(hipMemPrefetchAsync_v2(managed, 3 * 4096, (Location){DEVICE, 0}, 0, stream));
  EXPECT(is_advised(managed, 8192, 1, 0, ON_HOST) && is_advised(managed, 8193, NOWHERE, 0, ON_HOST));
  void *pages[] = {managed, managed + 4096, managed + 8192};
  CHECK(hipMemPrefetchBatchAsync(pages, (size_t[]){1, 1, 1}, 3, places, (size_t[]){0, 2}, 2, 0, stream));
  EXPECT(is_advised(managed, 8192, 1, 1, ON_HOST) && is_advised(managed + 8192, 1, NOWHERE, ON_HOST, ON_HOST));
  CHECK(hipFree(managed) || hipMallocManaged(&managed, 3 * 4096, 1));
  EXPECT(is_advised(managed, 1, NOWHERE, NOWHERE, NOWHERE));
}

int main(int argument_count, char **arguments) {
  register_kernel(read_image(arguments[1]), count, "count");
  between_processes();
  virtual_memory();
  descriptors();
  pools();
  advice();
  puts("done");
}
