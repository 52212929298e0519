/* Execution contexts. argv[1] has the compute units of a multiprocessor, and argv[2], if given, the kernel `squares`. */
#include "later.h"

typedef struct {
  int type;
  char own[92];
  unsigned count, least, alignment, flags, rest[6];
  void *next;
} Resource;
typedef struct { unsigned count, alignment, preferred, flags, reserved[12]; } Group;
enum { UNITS = 1, WORK_QUEUE = 10000, BACKFILL = 1, NON_BLOCKING = 1, MULTIPROCESSORS = 63, MASK_WORDS = 16 };

int hipDeviceGetDevResource(int device, Resource *, int type), hipStreamGetDevResource(void *, Resource *, int type);
int hipDevSmResourceSplitByCount(Resource *, unsigned *count, const Resource *, Resource *rest, unsigned flags, unsigned least);
int hipDevSmResourceSplit(Resource *, unsigned count, const Resource *, Resource *rest, unsigned flags, Group *);
int hipDevResourceGenerateDesc(void **, Resource *, unsigned count);
int hipGreenCtxCreate(void **, void *description, int device, unsigned flags), hipDeviceGetExecutionCtx(void **, int);
int hipExecutionCtxStreamCreate(void **, void *, unsigned flags, int priority), hipExecutionCtxDestroy(void *);
int hipExecutionCtxGetDevResource(void *, Resource *, int type), hipExecutionCtxGetDevice(int *, void *);
int hipExecutionCtxGetId(void *, uint64_t *), hipExecutionCtxSynchronize(void *);
int hipExecutionCtxRecordEvent(void *, void *event), hipExecutionCtxWaitEvent(void *, void *event);
int hipExtStreamGetCUMask(void *, unsigned words, unsigned *), hipStreamGetPriority(void *, int *);
int hipEventCreate(void **), hipEventRecord(void *, void *stream), hipEventQuery(void *), hipEventSynchronize(void *);
int hipStreamWriteValue32(void *, void *word, unsigned value, unsigned flags), hipStreamIsCapturing(void *, int *);
int hipMemcpy3DAsync(const void *, void *stream), hipDeviceReset(void);

static void *context_of(Resource *resources, unsigned count) {
  void *description, *context;
  CHECK(hipDevResourceGenerateDesc(&description, resources, count));
  REFUSED(hipGreenCtxCreate(&context, description, 1, 0), INVALID_DEVICE);
  REFUSED(hipGreenCtxCreate(&context, description, 0, 1), INVALID_VALUE);
  CHECK(hipGreenCtxCreate(&context, description, 0, 0));
  return context;
}

static void *stream_of(void *context, int priority) {
  void *stream;
  CHECK(hipExecutionCtxStreamCreate(&stream, context, NON_BLOCKING, priority));
  return stream;
}

static unsigned first_mask_word(void *stream) {
  unsigned mask[MASK_WORDS];
  CHECK(hipExtStreamGetCUMask(stream, MASK_WORDS, mask));
  return mask[0];
}

static void splits(Resource whole, unsigned width) {
  Resource parts[3], rest;
  unsigned count = 0;
  CHECK(hipDevSmResourceSplitByCount(NULL, &count, &whole, NULL, 0, 3 * width - width / 2));
  EXPECT(count == whole.count / (3 * width));
  CHECK(hipDevSmResourceSplitByCount(NULL, &count, &whole, NULL, 0, ~0u));
  EXPECT(count == 0);
  REFUSED(hipDevSmResourceSplitByCount(NULL, &count, &whole, NULL, 1, 2), NOT_SUPPORTED);
  REFUSED(hipDevSmResourceSplitByCount(NULL, &count, &whole, NULL, 4, 2), INVALID_VALUE);
  REFUSED(hipDevSmResourceSplitByCount(NULL, &count, &(Resource){0}, NULL, 0, 2), RESOURCE_TYPE);

  Group groups[] = {{2 * width}, {.flags = BACKFILL}};
  CHECK(hipDevSmResourceSplit(parts, 2, &whole, &rest, 0, groups));
  EXPECT(parts[0].count == 2 * width && parts[1].count == whole.count - 2 * width && rest.type == 0);
  EXPECT(groups[1].count == parts[1].count && groups[0].alignment == width);
  REFUSED(hipDevSmResourceSplit(parts, 2, &whole, NULL, 0, (Group[]){{whole.count}, {width}}), RESOURCE_CONFIGURATION);
  REFUSED(hipDevSmResourceSplit(parts, 1, &whole, NULL, 0, (Group[]){{3 * width, 2 * width}}), RESOURCE_CONFIGURATION);
  REFUSED(hipDevSmResourceSplit(parts, 1, &whole, NULL, 1, groups), INVALID_VALUE);

  /* A part is split again where it lies, and does not mix with another split's. */
  count = 1;
  CHECK(hipDevSmResourceSplitByCount(parts + 2, &count, parts + 1, parts + 1, 0, width));
  EXPECT(first_mask_word(stream_of(context_of(parts + 2, 1), 0)) == 0x4);
  void *description;
  REFUSED(hipDevResourceGenerateDesc(&description, parts, 2), RESOURCE_CONFIGURATION);
}

/* An event of a context follows all its streams, and its waits hold even a stream that is made later. */
static void order(void *one, void *other) {
  volatile unsigned *words = pinned(16);
  void *event, *quick = stream_of(one, 0), *held = stream_of(one, 0), *waiter = stream_of(other, 0);
  CHECK(hipEventCreate(&event));
  CHECK(hipStreamWaitValue32(held, (void *)words, 1, 0, ~0u));
  CHECK(hipExecutionCtxRecordEvent(one, event) || hipExecutionCtxWaitEvent(other, event));
  void *late = stream_of(other, 0);
  CHECK(hipStreamWriteValue32(waiter, (void *)(words + 1), 5, 0) || hipStreamWriteValue32(late, (void *)(words + 2), 6, 0));
  CHECK(hipStreamWriteValue32(quick, (void *)(words + 3), 7, 0) || hipStreamSynchronize(quick));
  REFUSED(hipEventQuery(event), NOT_READY);
  REFUSED(hipStreamQuery(late), NOT_READY);
  EXPECT(words[1] == 0 && words[2] == 0 && words[3] == 7);
  words[0] = 1;
  CHECK(hipExecutionCtxSynchronize(other) || hipEventQuery(event));
  EXPECT(words[1] == 5 && words[2] == 6);
  REFUSED(hipExecutionCtxRecordEvent(one, NULL), INVALID_HANDLE);
  REFUSED(hipExecutionCtxWaitEvent(NULL, event), INVALID_VALUE);
}

static void detaching(void *context) {
  void *stream = stream_of(context, -1), *capturing = stream_of(context, 0), *graph;
  int number;
  CHECK(hipStreamBeginCapture(capturing, 0) || hipExecutionCtxDestroy(context));
  REFUSED(hipExecutionCtxDestroy(context), INVALID_VALUE);
  REFUSED(hipStreamSynchronize(stream), DETACHED);
  REFUSED(hipMemcpy3DAsync(NULL, stream), DETACHED);
  EXPECT(!hipStreamGetPriority(stream, &number) && number == -1);
  EXPECT(!hipStreamIsCapturing(capturing, &number) && number == 2);
  REFUSED(hipStreamEndCapture(capturing, &graph), DETACHED);
  REFUSED(hipStreamWaitValue32(stream, pinned(4), 0, 0, ~0u), DETACHED);
  CHECK(hipStreamDestroy(stream) || hipStreamDestroy(capturing));
  EXPECT(hipStreamDestroy(stream) && hipStreamSynchronize(stream) != DETACHED);
}

int main(int count, char **words) {
  unsigned width = atoi(words[1]), three = 3;
  int number;
  Resource whole, parts[3], rest, seen;
  REFUSED(hipDeviceGetDevResource(0, &whole, WORK_QUEUE), RESOURCE_TYPE);
  REFUSED(hipDeviceGetDevResource(2, &whole, UNITS), INVALID_DEVICE);
  CHECK(hipDeviceGetDevResource(0, &whole, UNITS) || hipDeviceGetAttribute(&number, MULTIPROCESSORS, 0));
  EXPECT(whole.count == number * width && whole.alignment == width && whole.least == width);
  splits(whole, width);

  CHECK(hipDevSmResourceSplitByCount(parts, &three, &whole, &rest, 0, 2 * width));
  EXPECT(three == 3 && rest.count == whole.count - 6 * width);
  void *middle = context_of(parts + 1, 1), *ends = context_of((Resource[]){parts[0], parts[2]}, 2), *own, *again;
  void *stream = stream_of(ends, 1);
  EXPECT(first_mask_word(stream_of(middle, 0)) == 0x0c && first_mask_word(stream) == 0x33);
  EXPECT(!hipStreamGetDevResource(stream, &seen, UNITS) && seen.count == 4 * width);
  EXPECT(!hipExecutionCtxGetDevResource(middle, &seen, UNITS) && seen.count == 2 * width);
  if (count > 2) check_squares(squares_in(read_image(words[2])), stream);

  uint64_t ids[2];
  EXPECT(!hipDeviceGetExecutionCtx(&own, 1) && !hipDeviceGetExecutionCtx(&again, 1) && own == again);
  EXPECT(!hipExecutionCtxGetDevice(&number, own) && number == 1);
  EXPECT(!hipExecutionCtxGetId(own, ids) && !hipExecutionCtxGetId(ends, ids + 1) && ids[0] != ids[1]);
  REFUSED(hipExecutionCtxDestroy(own), INVALID_VALUE);
  CHECK(hipDeviceGetExecutionCtx(&own, 0));
  order(middle, own);
  detaching(ends);
  CHECK(hipDeviceReset() || hipExecutionCtxSynchronize(own));
  REFUSED(hipExecutionCtxSynchronize(middle), INVALID_VALUE);
  puts("ok");
}
