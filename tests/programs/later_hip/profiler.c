/* The profiler extension. With the kernel `squares` as argv[1] it reads records in place, and else by the callback. */
#include <time.h>

#include "later.h"

typedef struct Activity {
  uint64_t operation : 3, is_graph : 1, copy_kind : 4, : 8, device : 16, queue : 16, : 16, begin, end;
  union { uint64_t bytes; const char *kernel; };
  unsigned count, spare;
  struct Activity *next;
  union { struct { dim3 grid, block; }; struct { void *source, *target; }; };
  char rest[56];
} Activity;
typedef struct {
  const char *name;
  uint64_t has_activity, thread, begin, end;
  void *stream, *own, *target, *source;
  uint64_t size;
  unsigned number, rest[11];
  Activity activity;
} Record;
enum { CHUNK = 10000 };

int hipProfilerEnableExt(uint64_t *, uint64_t), hipProfilerDisableExt(uint64_t *), hipGetDevice(int *);
int hipProfilerGetRecordsExt(Record ***, size_t *count, size_t *size, size_t *total);
int hipProfilerRegisterChunkCallbackExt(void (*)(const Record *, unsigned, unsigned, void *), void *);
int hipMemcpyBatchAsync(void **, void **, size_t *, size_t, void *, size_t *, size_t, size_t *, void *);

static void take(const Record *records, unsigned count, unsigned chunk, void *word) {
  printf("%s %u: %u from %u, %s\n", (char *)word, chunk, count, records->number, records[count - 1].name);
}

static void in_place(void *squares) {
  uint64_t first, end, before = time(NULL) * 1000000000ull;
  int *memory, *host = pinned(BYTES), device;
  void *stream;
  CHECK(hipStreamCreate(&stream) || hipProfilerEnableExt(&first, 0) || hipProfilerEnableExt(NULL, 0));
  CHECK(hipMalloc(&memory, BYTES) || hipProfilerDisableExt(NULL) || hipMemcpy(memory, host, BYTES, HOST_TO_DEVICE));
  CHECK(launch_squares(squares, memory, memory, 0, stream));
  CHECK(hipMemcpyBatchAsync((void *[]){host, host + 1, host + 3}, (void *[]){memory, memory, memory}, (size_t[]){4, 8, 12}, 3, NULL, NULL, 0, NULL, stream));
  CHECK(hipProfilerDisableExt(&end) || hipGetDevice(&device));

  Record **chunks;
  size_t count, size, total;
  CHECK(hipProfilerGetRecordsExt(&chunks, &count, &size, &total));
  EXPECT(first == 0 && end == 4 && total == 4 && count == 1 && size == CHUNK);
  Record *allocation = *chunks, *copy = allocation + 1, *launch = copy + 1, *batch = launch + 1;
  EXPECT(!strcmp(allocation->name, "hipMalloc") && allocation->target == memory && allocation->size == BYTES && !allocation->has_activity);
  EXPECT(before <= allocation->begin && allocation->begin <= allocation->end);
  EXPECT(copy->source == host && copy->activity.operation == 1 && copy->activity.copy_kind == 1);
  EXPECT(copy->activity.bytes == BYTES && copy->activity.target == memory);
  EXPECT(launch->stream == stream && launch->has_activity && !strcmp(launch->activity.kernel, "squares"));
  EXPECT(launch->activity.block.x == ITEMS && launch->activity.begin <= launch->activity.end && launch->activity.begin > before / 2);
  EXPECT(batch->activity.count == 3 && batch->activity.next->next->bytes == 12 && !batch->activity.next->next->next);
  puts("ok");
}

int main(int count, char **words) {
  if (count > 1) return in_place(squares_in(read_image(words[1]))), 0;
  CHECK(hipProfilerRegisterChunkCallbackExt(take, "chunk") || hipProfilerEnableExt(NULL, 0));
  for (int i = 0, device; i < CHUNK + 2; i++) CHECK(hipGetDevice(&device));
  CHECK(hipSetDevice(0));
  puts("exit");
}
