/* Two processes, each with a GPU, run RCCL's collectives: in a stream, and then as replays of a captured graph. */
#include <sys/wait.h>
#include <unistd.h>

#include "ranks.h"

typedef struct { char bytes[128]; } UniqueId;
int ncclGetUniqueId(UniqueId *), ncclCommInitRank(void *, int, UniqueId, int), ncclCommDestroy(void *);
int ncclAllReduce(void *, void *, size_t, int, int, void *, void *);
int ncclAllGather(void *, void *, size_t, int, void *, void *);
int ncclBroadcast(void *, void *, size_t, int, int, void *, void *);
int hipStreamCreate(void *), hipStreamSynchronize(void *), hipStreamBeginCapture(void *, int);
int hipStreamEndCapture(void *, void *), hipGraphInstantiateWithFlags(void *, void *, unsigned long long);
int hipGraphLaunch(void *, void *), hipGraphExecDestroy(void *), hipGraphDestroy(void *);

enum { INT32 = 2, SUM = 0, COUNT = 5003 };

static void *communicator, *stream;
static int *sent, *summed, *gathered, *broadcast;

static void submit(void) {
  CHECK(ncclAllReduce(sent, summed, COUNT, INT32, SUM, communicator, stream));
  CHECK(ncclAllGather(sent, gathered, COUNT, INT32, communicator, stream));
  CHECK(ncclBroadcast(sent, broadcast, COUNT, INT32, 1, communicator, stream));
}

static void check(int round) {
  CHECK(hipStreamSynchronize(stream));
  expect(summed, COUNT, 0, 1, round);
  for (int rank = 0; rank < 2; rank++) expect(gathered + rank * COUNT, COUNT, rank, rank, round);
  expect(broadcast, COUNT, 1, 1, round);
}

int main(void) {
  int ends[2], status;
  UniqueId id;
  CHECK(pipe(ends));
  int rank = !fork();
  /* A rank whose peer has failed would wait for ever. */
  alarm(900);
  CHECK(hipSetDevice(rank));
  if (rank) CHECK(read(ends[0], &id, sizeof id) != sizeof id);
  if (!rank) CHECK(ncclGetUniqueId(&id) || write(ends[1], &id, sizeof id) != sizeof id);
  CHECK(ncclCommInitRank(&communicator, 2, id, rank) || hipStreamCreate(&stream));
  const size_t size = COUNT * sizeof(int);
  CHECK(hipMalloc(&sent, size) || hipMalloc(&summed, size) || hipMalloc(&gathered, 2 * size) || hipMalloc(&broadcast, size));

  fill(sent, COUNT, rank, 0);
  submit();
  check(0);

  void *graph, *executable;
  CHECK(hipStreamBeginCapture(stream, 0));
  submit();
  CHECK(hipStreamEndCapture(stream, &graph) || hipGraphInstantiateWithFlags(&executable, graph, 0));
  for (int round = 1; round <= 2; round++) {
    fill(sent, COUNT, rank, round);
    CHECK(hipGraphLaunch(executable, stream));
    check(round);
  }
  CHECK(hipGraphExecDestroy(executable) || hipGraphDestroy(graph) || ncclCommDestroy(communicator));
  if (rank) return 0;
  CHECK(wait(&status) < 0 || status);
  puts("ok: AllReduce, AllGather and Broadcast, in a stream and in two replays of a graph");
  return 0;
}
