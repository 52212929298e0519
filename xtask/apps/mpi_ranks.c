/* Two ranks send device buffers straight through Open MPI. The argument says how each gets its GPU:
   "own" by hipSetDevice, "hidden" by HIP_VISIBLE_DEVICES once it knows its rank, and "early" before MPI_Init. */
#include <string.h>

#include "ranks.h"

extern char ompi_mpi_comm_world[], ompi_mpi_int[], ompi_mpi_op_sum[];
int MPI_Init(void *, void *), MPI_Finalize(void), MPI_Comm_rank(void *, int *), MPI_Barrier(void *);
int MPI_Sendrecv(void *, int, void *, int, int, void *, int, void *, int, int, void *, void *);
int MPI_Bcast(void *, int, void *, int, void *), MPI_Allreduce(void *, void *, int, void *, void *, void *);

#define WORLD ompi_mpi_comm_world
#define INT ompi_mpi_int

int main(int argument_count, char **arguments) {
  int rank, gpus, round = 0;
  if (!strcmp(arguments[1], "early")) CHECK(hipFree(NULL));
  CHECK(MPI_Init(NULL, NULL) || MPI_Comm_rank(WORLD, &rank));
  int is_hidden = !strcmp(arguments[1], "hidden"), other = 1 - rank;
  if (is_hidden) setenv("HIP_VISIBLE_DEVICES", rank ? "1" : "0", 1);
  CHECK(hipGetDeviceCount(&gpus) || (is_hidden && gpus != 1) || hipSetDevice(rank % gpus));

  /* Each size comes twice, in new buffers at the old addresses, which UCX must not take for the old ones. */
  const int counts[] = {1, 1, 250, 250, 5000, 5000, 70001, 70001, 2 << 20, 2 << 20};
  for (const int *count = counts; count < counts + sizeof counts / sizeof *counts; count++, round++) {
    int *sent, *received;
    CHECK(hipMalloc(round % 2 ? &received : &sent, *count * sizeof(int)));
    CHECK(hipMalloc(round % 2 ? &sent : &received, *count * sizeof(int)));
    fill(sent, *count, rank, round);
    CHECK(MPI_Sendrecv(sent, *count, INT, other, 0, received, *count, INT, other, 0, WORLD, NULL));
    expect(received, *count, other, other, round);
    CHECK(MPI_Allreduce(sent, received, *count, INT, ompi_mpi_op_sum, WORLD));
    expect(received, *count, 0, 1, round);
    CHECK(MPI_Bcast(sent, *count, INT, 1, WORLD));
    expect(sent, *count, 1, 1, round);
    CHECK(MPI_Barrier(WORLD) || hipFree(sent) || hipFree(received));
  }
  CHECK(MPI_Finalize());
  if (!rank) puts("ok: Sendrecv, Allreduce and Bcast of 4 bytes to 8 MiB");
  return 0;
}
