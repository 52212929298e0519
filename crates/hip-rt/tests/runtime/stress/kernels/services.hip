// Kernels of one work-item that need the host's services. Their text is empty, to keep logs clean.
//
// build: services.gfx90a.co
// build: services.buffered.gfx90a.co -mprintf-kind=buffered -DBUFFERED
// build: services.constructor.gfx90a.co -mprintf-kind=buffered -DBUFFERED -DCONSTRUCTOR

typedef unsigned int u32;
typedef unsigned long u64;

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))

static DEVICE void *hidden_pointer(int index) {
  return ((void *const *)__builtin_amdgcn_implicitarg_ptr())[index];
}

#ifdef BUFFERED

extern "C" DEVICE int printf(const char *, ...);

// The compiler calls this for room in the buffer, which starts with the count of its used bytes.
extern "C" DEVICE __attribute__((used)) void *__printf_alloc(u32 bytes) {
  u32 *header = (u32 *)hidden_pointer(9);
  return (char *)(header + 2) + __atomic_fetch_add(header, bytes, __ATOMIC_RELAXED);
}

// The buffer is empty at its start, unless another kernel has it too.
KERNEL fold_and_print(u32 *state, u32 value) {
  *state = *state * 31 + value + *(volatile u32 *)hidden_pointer(9);
  printf("%.0d", 0);
}

#ifdef CONSTRUCTOR
extern "C" {
DEVICE u32 left_over = 1;
}

__attribute__((device, constructor)) void construct() {
  left_over = *(volatile u32 *)hidden_pointer(9);
  printf("%.0d", 0);
}
#endif

#else

struct Header { u64 next, lanes; u32 service, control; };
struct Signal { u64 kind, value, *mailbox; u32 event_id; };
struct Buffer {
  Header *headers;
  u64 (*payloads)[64 * 8];
  Signal *doorbell;
  u64 free_stack, ready_stack, index_mask;
};

// A queue's kernels take turns, so this borrows the packet on top of its free stack.
static DEVICE u64 hostcall(u32 service, u64 first, u64 second, u64 third = 0) {
  Buffer *buffer = (Buffer *)hidden_pointer(10);
  u64 link = buffer->free_stack;
  Header *header = buffer->headers + (link & buffer->index_mask);
  volatile u64 *payload = buffer->payloads[link & buffer->index_mask];
  *header = {0, 1, service, 1};
  payload[0] = first, payload[1] = second, payload[2] = third, payload[3] = 0;
  __atomic_store_n(&buffer->ready_stack, link, __ATOMIC_RELEASE);
  Signal *doorbell = buffer->doorbell;
  __atomic_store_n(doorbell->mailbox, doorbell->event_id, __ATOMIC_SEQ_CST);
  __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(doorbell->event_id));
  while (__atomic_load_n(&header->control, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(1);
  return payload[0];
}

enum { PRINTF = 2, MEMORY = 3, WHOLE_MESSAGE_OF_3_WORDS = 3 | 3 << 5 };

// It is printf("%.0d", 0), which returns 0.
KERNEL fold_and_print(u32 *state, u32 value) {
  *state = *state * 31 + value + hostcall(PRINTF, WHOLE_MESSAGE_OF_3_WORDS, 0, 0x64302e25);
}

KERNEL fold_in_heap(u32 *state, u32 value) {
  u64 address = hostcall(MEMORY, 0, 4096);
  *(volatile u32 *)address = value;
  *state = *state * 31 + *(volatile u32 *)address;
  hostcall(MEMORY, address, 0);
}

#endif
