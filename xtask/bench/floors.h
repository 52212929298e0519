// The floors: the least that any runtime must store, to the very ring that the runtime used.

enum { KERNARG_RING = 4 << 20, DISPATCH = 0x0b02, DISPATCH_WITH_SYSTEM_RELEASE = 0x1302 };

static struct queue *ring;
static _Atomic uint64_t *doorbell;
static uint64_t packet[8], prebuilt[GRAPH_KERNELS][8], next_packet;
static char *kernargs;
// amd_signal_t: its kind, its value, and no event.
static _Atomic uint64_t *completion;

static char *store_arguments(void) {
  char *kernarg = kernargs + next_packet * 64 % KERNARG_RING;
  memcpy(kernarg, &y, 8), memcpy(kernarg + 8, &x, 8);
  memcpy(kernarg + 16, &a, 4), memcpy(kernarg + 20, &n, 4);
  return kernarg;
}

static inline void store_packet(const char *kernarg, uint16_t header, const void *signal) {
  uint64_t *slot = ring->ring[next_packet++ & (ring->ring_bytes / 64 - 1)];
  memcpy(slot + 1, packet + 1, 32);
  slot[5] = (uintptr_t)kernarg, slot[6] = 0, slot[7] = (uintptr_t)signal;
  atomic_store_explicit((_Atomic uint64_t *)slot, packet[0] | header, memory_order_release);
}

static void ring_doorbell(void) {
  atomic_store_explicit(ring->write_index, next_packet, memory_order_release);
  _mm_sfence();
  atomic_store_explicit(doorbell, next_packet - 1, memory_order_release);
}

static void bare_launch(void) { store_packet(store_arguments(), DISPATCH, NULL), ring_doorbell(); }

static void bare_launch_and_synchronise(void) {
  atomic_store_explicit(&completion[1], 1, memory_order_relaxed);
  store_packet(store_arguments(), DISPATCH_WITH_SYSTEM_RELEASE, completion), ring_doorbell();
  while (completion[1]) _mm_pause();
}

// Prebuilt packets, copied whole: the device reads none before the write index covers it.
static void bare_replay(void) {
  uint64_t slots = ring->ring_bytes / 64, first = next_packet & (slots - 1);
  uint64_t before_end = slots - first < GRAPH_KERNELS ? slots - first : GRAPH_KERNELS;
  memcpy(ring->ring + first, prebuilt, before_end * 64);
  memcpy(ring->ring, prebuilt + before_end, (GRAPH_KERNELS - before_end) * 64);
  next_packet += GRAPH_KERNELS;
  ring_doorbell();
}

static const struct work FLOORS[] = {{"floor:launch", bare_launch, BATCH, 1},
                                     {"floor:synchronise", bare_launch_and_synchronise, 8, 1},
                                     {"floor:graph", bare_replay, 4, GRAPH_KERNELS},
                                     {0}};

// Takes the stream's ring over. The runtime must not be called afterwards.
static void take_ring(void) {
  // A kernel reads hidden arguments past its own, and the signal lies after those.
  HIP(hipHostMalloc(&kernargs, KERNARG_RING + 8192, 0));
  memset(kernargs, 0, KERNARG_RING + 8192);
  completion = (_Atomic uint64_t *)(kernargs + KERNARG_RING + 4096);
  completion[0] = 1;
  store_arguments();
  uint64_t before[MAX_QUEUES];
  for (int i = 0; i < queue_count; i++) before[i] = *queues[i].write_index;
  module_launch();
  await_empty_rings();
  for (ring = queues; ring < queues + queue_count && doorbells; ring++) {
    next_packet = *ring->write_index;
    if (ring->type != AQL || next_packet == before[ring - queues]) continue;
    if (ring->ring_bytes / 64 < 4 * GRAPH_KERNELS) fail("the ring cannot hold a batch", ring->ring_bytes);
    // The dispatch is the last packet, unless the runtime put a barrier after it.
    for (uint64_t at = before[ring - queues]; at < next_packet; at++) {
      uint64_t *slot = ring->ring[at & (ring->ring_bytes / 64 - 1)];
      if (slot[4] && slot[5]) memcpy(packet, slot, 64);
    }
    packet[0] &= ~0xffffull;
    for (int i = 0; i < GRAPH_KERNELS; i++) {
      memcpy(prebuilt[i], packet, 40);
      prebuilt[i][0] |= DISPATCH, prebuilt[i][5] = (uintptr_t)kernargs;
    }
    doorbell = (_Atomic uint64_t *)(doorbells + (ring->doorbell_offset & 0x1fff));
    if (packet[4]) return;
  }
  fail("the stream's ring was not found", queue_count);
}
