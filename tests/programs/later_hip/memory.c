/* Virtual memory on and for the host, pools, discards and files. argv[1] is the kernel `squares`, and argv[2] says
   whether the host can reach device memory. It needs two GPUs. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "later.h"

typedef struct { int type, id; } Location;
typedef struct { int type, handles; Location location; void *unused; unsigned char flags[8]; } Wish;
typedef struct { int type, handles; Location location; char rest[72]; } PoolWish;
typedef struct { Location location; int flags; } Access;
enum { DEVICE = 1, HOST, NODE, CURRENT_NODE, PINNED = 1, MANAGED, NONE = 0, READ, READ_WRITE = 3, SIZE = 1 << 16 };

int hipMemCreate(void **, size_t, const Wish *, uint64_t), hipMemRelease(void *);
int hipMemAddressReserve(void *, size_t, size_t, void *, uint64_t), hipMemUnmap(void *, size_t);
int hipMemMap(void *, size_t, size_t, void *, uint64_t), hipMemSetAccess(void *, size_t, const Access *, size_t);
int hipMemRetainAllocationHandle(void **, void *), hipMemGetAllocationPropertiesFromHandle(Wish *, void *);
int hipMemExportToShareableHandle(int *, void *, int, uint64_t), hipMemImportFromShareableHandle(void **, void *, int);
int hipMemPoolCreate(void **, const PoolWish *), hipMemPoolDestroy(void *), hipDeviceGetMemPool(void **, int);
int hipMemGetMemPool(void **, Location *, int), hipMemSetMemPool(Location *, int, void *);
int hipMallocManaged(void *, size_t, unsigned), hipMemRangeGetAttribute(void *, size_t, int, void *, size_t);
int hipMemDiscardBatchAsync(void **, size_t *, size_t, uint64_t, void *), hipGetProcAddress(const char *, void *, int, uint64_t, int *);
int hipMemDiscardAndPrefetchBatchAsync(void **, size_t *, size_t, Location *, size_t *, size_t, uint64_t, void *);

static void *squares;

/* Asks Linux, so that no signal is needed. */
static int host_access(void *address) {
  int ends[2];
  CHECK(pipe(ends));
  int access = write(ends[1], address, 1) != 1 ? NONE : read(ends[0], address, 1) != 1 ? READ : READ_WRITE;
  close(ends[0]), close(ends[1]);
  return access;
}

static int *mapped(void *memory) {
  int *words;
  CHECK(hipMemAddressReserve(&words, SIZE, 0, NULL, 0) || hipMemMap(words, SIZE, 0, memory, 0) || hipMemRelease(memory));
  return words;
}

static void shared_with_the_host(Location location, int is_reachable) {
  void *memory, *imported;
  Wish wish = {PINNED, 1, location, .flags = {0, 1}}, seen;
  int fd, copy[ITEMS] = {9};
  CHECK(hipMemCreate(&memory, SIZE, &wish, 0) || hipMemExportToShareableHandle(&fd, memory, 1, 0));
  int *words = mapped(memory);
  CHECK(hipMemRetainAllocationHandle(&memory, words) || hipMemGetAllocationPropertiesFromHandle(&seen, memory));
  EXPECT(!memcmp(&seen.location, &location, sizeof location) && seen.handles == 1 && seen.flags[1] == 1);
  EXPECT(host_access(words) == NONE);
  Access host = {{HOST}, READ_WRITE}, devices[] = {{{DEVICE, 0}, READ_WRITE}, {{DEVICE, 1}, READ_WRITE}};
  REFUSED(hipMemSetAccess(words, SIZE, &host, 1), is_reachable ? 0 : NOT_SUPPORTED);
  if (!is_reachable) return;

  CHECK(hipMemcpy(words, copy, BYTES, ANY_DIRECTION));
  EXPECT(words[0] == 9);
  CHECK(hipMemSetAccess(words, SIZE, devices, location.type == DEVICE ? 1 : 2));
  CHECK(launch_squares(squares, words, words + ITEMS, 1, NULL) || hipDeviceSynchronize());
  EXPECT(words[ITEMS] == 82);
  if (location.type != DEVICE) {
    int *on_device;
    words[1] = 7;
    CHECK(hipSetDevice(1) || hipMalloc(&on_device, BYTES) || hipMemcpy(on_device, words, BYTES, HOST_TO_DEVICE));
    CHECK(hipMemcpy(words + 2 * ITEMS, on_device, BYTES, DEVICE_TO_HOST) || hipSetDevice(0));
    EXPECT(words[2 * ITEMS + 1] == 7);
  }

  CHECK(hipMemImportFromShareableHandle(&imported, (void *)(intptr_t)fd, 1) || hipMemGetAllocationPropertiesFromHandle(&seen, imported));
  EXPECT(seen.location.type == (location.type == DEVICE ? DEVICE : HOST));
  int *alias = mapped(imported);
  EXPECT(!hipMemSetAccess(alias, SIZE, &host, 1) && alias[ITEMS] == 82);
  for (host.flags = NONE; host.flags <= READ_WRITE; host.flags += 1 + host.flags)
    EXPECT(!hipMemSetAccess(words, SIZE, &host, 1) && host_access(words) == host.flags);
  EXPECT(!hipMemUnmap(words, SIZE) && host_access(words) == NONE);
}

static void managed_pools(void) {
  Location here = {DEVICE, 0};
  void *own, *made, *seen, *plain;
  CHECK(hipMemGetMemPool(&own, &here, MANAGED) || hipDeviceGetMemPool(&plain, 0));
  CHECK(hipMemPoolCreate(&made, &(PoolWish){MANAGED, 0, here}));
  REFUSED(hipMemSetMemPool(&here, PINNED, made), INVALID_VALUE);
  REFUSED(hipMemSetMemPool(&here, MANAGED, plain), INVALID_VALUE);
  EXPECT(!hipMemSetMemPool(&here, MANAGED, made) && !hipMemGetMemPool(&seen, &here, MANAGED) && seen == made);
  EXPECT(!hipMemGetMemPool(&seen, &here, PINNED) && seen == plain && own != plain);
  EXPECT(!hipMemPoolDestroy(made) && !hipMemGetMemPool(&seen, &here, MANAGED) && seen == own);
  REFUSED(hipMemPoolDestroy(own), INVALID_VALUE);
}

static void discards(void) {
  enum { LAST_PREFETCH = 4 };
  void *ranges[2], *stream;
  size_t sizes[] = {SIZE, SIZE}, first = 0;
  int place;
  CHECK(hipMallocManaged(ranges, SIZE, 1) || hipMalloc(ranges + 1, SIZE) || hipStreamCreate(&stream));
  CHECK(hipMemDiscardBatchAsync(ranges, sizes, 1, 0, stream));
  REFUSED(hipMemDiscardBatchAsync(ranges, sizes, 1, 1, stream), INVALID_VALUE);
  REFUSED(hipMemDiscardBatchAsync(ranges, sizes, 1, 0, NULL), INVALID_VALUE);
  REFUSED(hipMemDiscardBatchAsync(ranges, (size_t[]){SIZE + 1}, 1, 0, stream), INVALID_VALUE);
  /* A bad range keeps the good one before it from moving. */
  REFUSED(hipMemDiscardAndPrefetchBatchAsync(ranges, sizes, 2, &(Location){DEVICE, 1}, &first, 1, 0, stream), INVALID_VALUE);
  EXPECT(!hipStreamSynchronize(stream) && !hipMemRangeGetAttribute(&place, 4, LAST_PREFETCH, *ranges, SIZE) && place == -2);
  CHECK(hipMemDiscardAndPrefetchBatchAsync(ranges, sizes, 1, &(Location){DEVICE, 1}, &first, 1, 0, stream));
  EXPECT(!hipStreamSynchronize(stream) && !hipMemRangeGetAttribute(&place, 4, LAST_PREFETCH, *ranges, SIZE) && place == 1);
}

static void files(void) {
  int (*load)(int64_t, void *, uint64_t, int64_t, uint64_t *, int *), (*store)(int64_t, void *, uint64_t, int64_t, uint64_t *, int *);
  CHECK(hipGetProcAddress("hipAmdFileRead", &load, 700, 0, NULL) || hipGetProcAddress("hipAmdFileWrite", &store, 700, 0, NULL));
  int fd = memfd_create("", 0), status;
  char *memory, text[16] = "";
  uint64_t done;
  CHECK(write(fd, "0123456789", 10) != 10 || hipMalloc(&memory, 100));
  EXPECT(!load(fd, memory + 1, 99, 4, &done, &status) && done == 6 && status == 0);
  EXPECT(!store(fd, memory + 2, 3, 9, &done, &status) && done == 3);
  EXPECT(pread(fd, text, 15, 0) == 12 && !strcmp(text, "012345678567"));
  REFUSED(load(fd, memory + 1, 100, 0, &done, &status), INVALID_VALUE);
  EXPECT(!close(fd) && load(999, memory, 4, 0, &done, &status) == UNKNOWN && status == -EBADF && done == 0);
}

int main(int count, char **words) {
  void *memory;
  squares = squares_in(read_image(words[count - 2]));
  for (int type = HOST; type <= CURRENT_NODE; type++) shared_with_the_host((Location){type, 0}, 1);
  shared_with_the_host((Location){DEVICE, 0}, atoi(words[count - 1]));
  REFUSED(hipMemCreate(&memory, SIZE, &(Wish){PINNED, 0, {NODE, -1}}, 0), INVALID_VALUE);
  REFUSED(hipMemCreate(&memory, SIZE, &(Wish){PINNED, 0, {NODE, 9999}}, 0), INVALID_VALUE);
  managed_pools(), discards(), files();
  puts("ok");
}
