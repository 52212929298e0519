/* What a process sees when another, with which it shares memory or an event, is killed. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probes.h"

enum { DEFAULT_KIND = 4, NON_BLOCKING = 1, SHARED_EVENT = 6, LARGE = 64 << 20 };
enum { INVALID_DEVICE_POINTER = 17, INVALID_HANDLE = 400, NOT_READY = 600 };

typedef struct { char bytes[64]; } Handle;

int hipDeviceSynchronize(void);
int hipFree(void *memory);
int hipMemGetInfo(size_t *free, size_t *total);
int hipStreamCreateWithFlags(void **stream, unsigned flags);
int hipStreamQuery(void *stream);
int hipStreamWaitEvent(void *stream, void *event, unsigned flags);
int hipStreamWaitValue32(void *stream, void *word, uint32_t value, unsigned flags, uint32_t mask);
int hipHostMalloc(void *memory, size_t size, unsigned flags);
int hipEventCreateWithFlags(void **event, unsigned flags);
int hipEventRecord(void *event, void *stream);
int hipEventQuery(void *event);
int hipEventSynchronize(void *event);
int hipIpcGetMemHandle(Handle *handle, void *memory);
int hipIpcOpenMemHandle(void *memory, Handle handle, unsigned flags);
int hipIpcCloseMemHandle(void *memory);
int hipIpcGetEventHandle(Handle *handle, void *event);
int hipIpcOpenEventHandle(void **event, Handle handle);

#define EXPECT(condition) CHECK(!(condition))

static int to_peer[2], from_peer[2];
static pid_t peer;

static void pass(int *ends, Handle handle) { EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle); }

static Handle take(int *ends) {
  Handle handle;
  EXPECT(read(ends[0], &handle, sizeof handle) == sizeof handle);
  return handle;
}

/* The peer lives until it is killed, or this process ends. */
static void start_peer(void (*work)(void)) {
  CHECK(pipe(to_peer) || pipe(from_peer));
  if ((peer = fork()) == 0) {
    char byte;
    close(to_peer[1]);
    work();
    _exit(read(to_peer[0], &byte, 1));
  }
  close(from_peer[1]);
}

/* It is not reaped, since a rank of a job is no other rank's child. */
static void kill_peer(void) { CHECK(kill(peer, SIGKILL) || waitid(P_PID, peer, &(siginfo_t){0}, WEXITED | WNOWAIT)); }

static void export(void) {
  Handle handle;
  void *memory;
  CHECK(hipMalloc(&memory, 4) || hipMemset(memory, 7, 4) || hipDeviceSynchronize() || hipIpcGetMemHandle(&handle, memory));
  pass(from_peer, handle);
}

static void exporter_dies(void) {
  void *memory;
  unsigned word;
  start_peer(export);
  Handle handle = take(from_peer);
  CHECK(hipIpcOpenMemHandle(&memory, handle, 1));
  kill_peer();
  EXPECT(!hipMemcpy(&word, memory, 4, DEFAULT_KIND) && word == 0x07070707);
  CHECK(hipIpcCloseMemHandle(memory));
  EXPECT(hipIpcOpenMemHandle(&memory, handle, 1) == INVALID_DEVICE_POINTER);
}

static void import(void) {
  void *memory;
  CHECK(hipIpcOpenMemHandle(&memory, take(to_peer), 1));
  pass(from_peer, (Handle){{0}});
}

static size_t free_bytes(void) {
  size_t bytes, total;
  CHECK(hipMemGetInfo(&bytes, &total));
  return bytes;
}

static void importer_dies(void) {
  Handle handle;
  void *memory;
  start_peer(import);
  size_t before = free_bytes();
  CHECK(hipMalloc(&memory, LARGE) || hipIpcGetMemHandle(&handle, memory));
  pass(to_peer, handle);
  take(from_peer);
  CHECK(hipFree(memory));
  EXPECT(free_bytes() == before - LARGE);
  kill_peer();
  while (free_bytes() != before) usleep(1000);
}

static void record_behind_an_endless_wait(void) {
  Handle handle;
  void *event;
  unsigned *word;
  CHECK(hipHostMalloc(&word, 4, 0) || hipEventCreateWithFlags(&event, SHARED_EVENT) || hipIpcGetEventHandle(&handle, event));
  *word = 0;
  CHECK(hipStreamWaitValue32(NULL, word, 1, 0, ~0u) || hipEventRecord(event, NULL));
  pass(from_peer, handle);
}

static int answer_of(int (*query)(void *), void *object) {
  int answer;
  while ((answer = query(object)) == NOT_READY) usleep(1000);
  return answer;
}

static void recorder_dies(const char *wait) {
  void *event, *stream, *bystander, *memory;
  start_peer(record_behind_an_endless_wait);
  CHECK(hipIpcOpenEventHandle(&event, take(from_peer)) || hipMalloc(&memory, 4));
  CHECK(hipStreamCreateWithFlags(&stream, NON_BLOCKING) || hipStreamCreateWithFlags(&bystander, NON_BLOCKING));
  if (strncmp(wait, "event", 5)) CHECK(hipStreamWaitEvent(stream, event, 0));
  EXPECT(hipEventQuery(event) == NOT_READY);
  kill_peer();
  CHECK(hipStreamSynchronize(bystander));
  if (!strcmp(wait, "event query")) EXPECT(hipEventQuery(event) == INVALID_HANDLE);
  if (!strcmp(wait, "event")) EXPECT(hipEventSynchronize(event) == INVALID_HANDLE);
  if (!strcmp(wait, "stream query")) EXPECT(answer_of(hipStreamQuery, stream) == INVALID_HANDLE);
  if (!strcmp(wait, "stream")) EXPECT(hipStreamSynchronize(stream) == INVALID_HANDLE);
  if (!strcmp(wait, "device")) EXPECT(!hipFree(memory) && hipDeviceSynchronize() == INVALID_HANDLE);
  /* A stream says so once, and the event until its next record. */
  CHECK(hipStreamSynchronize(stream) || hipDeviceSynchronize());
  EXPECT(hipStreamWaitEvent(stream, event, 0) == INVALID_HANDLE);
  CHECK(hipEventRecord(event, stream) || hipEventSynchronize(event));
}

int main(int argument_count, char **arguments) {
  if (!strcmp(arguments[1], "exporter")) exporter_dies();
  else if (!strcmp(arguments[1], "importer")) importer_dies();
  else recorder_dies(arguments[1]);
  puts("done");
}
