// Heat spreading over a plate whose rows are dealt out to MPI ranks, each with a GPU of its own.
//
// After every step a rank needs the nearest row of each neighbour. On one node the neighbour copies it straight into
// this rank's GPU, through an IPC handle, and MPI carries no data. Between nodes, or with --no-ipc, it goes by MPI.
// The MPI library needs no GPU support, and the checksum is the same for any number of ranks.
//
//   hipcc -O2 --offload-arch=gfx90a halo_exchange.hip -o halo_exchange $(mpicc --showme:compile) $(mpicc --showme:link)
//   mpirun -np 2 barehip run --sim gfx90a,gfx90a -- ./halo_exchange
#define OMPI_SKIP_MPICXX
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#define CHECK(call)                                                                    \
  do {                                                                                 \
    if (hipError_t error = (call)) {                                                   \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error));                    \
      MPI_Abort(MPI_COMM_WORLD, 1);                                                    \
    }                                                                                  \
  } while (0)

constexpr int WIDTH = 128, HEIGHT = 96, STEPS = 40;
constexpr size_t ROW_BYTES = WIDTH * sizeof(float);

// Row 0 and the row after the last are halos. Beyond the plate, all is cold.
__global__ void relax(float *next, const float *now) {
  int x = threadIdx.x, at = (blockIdx.x + 1) * WIDTH + x;
  float left = x > 0 ? now[at - 1] : 0, right = x < WIDTH - 1 ? now[at + 1] : 0;
  next[at] = (left + right + now[at - WIDTH] + now[at + WIDTH]) / 4;
}

float initial_heat(int x, int y) { return y < 0 || y >= HEIGHT ? 0 : (x * 7 + y * 13) % 101; }

// What a rank tells its neighbours. There are two of each, since steps take turns.
struct Handles {
  hipIpcMemHandle_t plates[2];
  hipIpcEventHandle_t sent[2];
};

struct Neighbour {
  int rank;
  int row_to_send, own_halo, their_halo;
  bool is_mapped = false;
  float *plates[2] = {};
  hipEvent_t sent[2] = {};
};

void swap_with(int rank, const void *ours, void *theirs, int bytes) {
  MPI_Sendrecv(ours, bytes, MPI_BYTE, rank, 0, theirs, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int count, char **arguments) {
  MPI_Init(&count, &arguments);
  const bool wants_ipc = count < 2 || strcmp(arguments[1], "--no-ipc");
  int rank, ranks, rank_on_node, gpus;
  MPI_Comm node;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &rank_on_node);
  int node_name = rank;
  MPI_Bcast(&node_name, 1, MPI_INT, 0, node);
  if (HEIGHT % ranks) {
    if (rank == 0) fprintf(stderr, "the number of ranks must divide %d\n", HEIGHT);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  CHECK(hipGetDeviceCount(&gpus));
  CHECK(hipSetDevice(rank_on_node % gpus));

  const int rows = HEIGHT / ranks;
  std::vector<float> part((rows + 2) * WIDTH);
  for (size_t i = 0; i < part.size(); i++) part[i] = initial_heat(i % WIDTH, rank * rows + int(i / WIDTH) - 1);
  float *plates[2];
  hipEvent_t sent[2];
  hipStream_t stream;
  Handles own = {};
  CHECK(hipStreamCreate(&stream));
  for (int turn : {0, 1}) {
    CHECK(hipMalloc(&plates[turn], (rows + 2) * ROW_BYTES));
    CHECK(hipMemcpy(plates[turn], part.data(), (rows + 2) * ROW_BYTES, hipMemcpyHostToDevice));
    CHECK(hipEventCreateWithFlags(&sent[turn], hipEventDisableTiming | hipEventInterprocess));
    if (wants_ipc) CHECK(hipIpcGetMemHandle(&own.plates[turn], plates[turn]));
    if (wants_ipc) CHECK(hipIpcGetEventHandle(&own.sent[turn], sent[turn]));
  }
  CHECK(hipDeviceSynchronize());

  std::vector<Neighbour> neighbours;
  if (rank > 0) neighbours.push_back({rank - 1, 1, 0, rows + 1});
  if (rank < ranks - 1) neighbours.push_back({rank + 1, rows, rows + 1, 0});
  int mapped = 0;
  for (Neighbour &other : neighbours) {
    int their_node;
    Handles theirs;
    swap_with(other.rank, &node_name, &their_node, sizeof node_name);
    swap_with(other.rank, &own, &theirs, sizeof own);
    mapped += other.is_mapped = wants_ipc && their_node == node_name;
    for (int turn = 0; other.is_mapped && turn < 2; turn++) {
      CHECK(hipIpcOpenMemHandle((void **)&other.plates[turn], theirs.plates[turn], hipIpcMemLazyEnablePeerAccess));
      CHECK(hipIpcOpenEventHandle(&other.sent[turn], theirs.sent[turn]));
    }
  }

  for (int step = 0; step < STEPS; step++) {
    const int turn = (step + 1) % 2;
    float *next = plates[turn];
    relax<<<rows, WIDTH, 0, stream>>>(next, plates[1 - turn]);
    for (Neighbour &other : neighbours)
      if (other.is_mapped)
        CHECK(hipMemcpyAsync(other.plates[turn] + other.their_halo * WIDTH, next + other.row_to_send * WIDTH, ROW_BYTES,
                             hipMemcpyDeviceToDevice, stream));
    CHECK(hipEventRecord(sent[turn], stream));
    for (Neighbour &other : neighbours) {
      if (other.is_mapped) {
        // An empty message says that the event is recorded. Only the GPU waits for it to be reached.
        swap_with(other.rank, nullptr, nullptr, 0);
        CHECK(hipStreamWaitEvent(stream, other.sent[turn], 0));
        continue;
      }
      float ours[WIDTH], theirs[WIDTH];
      CHECK(hipMemcpyWithStream(ours, next + other.row_to_send * WIDTH, ROW_BYTES, hipMemcpyDeviceToHost, stream));
      swap_with(other.rank, ours, theirs, ROW_BYTES);
      CHECK(hipMemcpyWithStream(next + other.own_halo * WIDTH, theirs, ROW_BYTES, hipMemcpyHostToDevice, stream));
    }
  }

  std::vector<uint32_t> whole(HEIGHT * WIDTH);
  int all_mapped = 0;
  CHECK(hipMemcpyWithStream(part.data(), plates[STEPS % 2] + WIDTH, rows * ROW_BYTES, hipMemcpyDeviceToHost, stream));
  MPI_Gather(part.data(), rows * ROW_BYTES, MPI_BYTE, whole.data(), rows * ROW_BYTES, MPI_BYTE, 0, MPI_COMM_WORLD);
  MPI_Reduce(&mapped, &all_mapped, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    uint32_t checksum = 0;
    for (uint32_t bits : whole) checksum = checksum * 31 + bits;
    printf("ranks: %d, halos by IPC: %d, checksum: %08x\n", ranks, all_mapped, checksum);
  }

  for (Neighbour &other : neighbours)
    for (int turn = 0; other.is_mapped && turn < 2; turn++) {
      CHECK(hipIpcCloseMemHandle(other.plates[turn]));
      CHECK(hipEventDestroy(other.sent[turn]));
    }
  MPI_Barrier(MPI_COMM_WORLD);
  for (float *plate : plates) CHECK(hipFree(plate));
  MPI_Finalize();
}
