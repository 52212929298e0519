// Hostcalls without AMD's device library, for the tests of the thread that serves them. Only one
// work-item may run, so the packet on top of the free stack is borrowed and never popped.
//
// build: hostcalls.gfx90a.co
// build: hostcalls.rdna.bundle --offload-arch=gfx1030,gfx1100,gfx1151,gfx1201 --offload-compress

typedef unsigned int u32;
typedef unsigned long u64;

#define KERNEL extern "C" __attribute__((global)) void

struct Header {
  u64 next, lanes;
  u32 service, control;
};

struct Signal {
  u64 kind, value, *mailbox;
  u32 event_id;
};

struct Buffer {
  Header *headers;
  u64 (*payloads)[64 * 8];
  Signal *doorbell;
  u64 free_stack, ready_stack, index_mask;
};

// Sends two words, and stores the answer. Service 0 makes no call. With `loop`, the ready stack has no end.
KERNEL call(u64 *answer, u64 first, u64 second, u32 service, u32 loop) {
  if (service == 0) return;
  Buffer *buffer = ((Buffer *const *)__builtin_amdgcn_implicitarg_ptr())[10];
  u64 link = buffer->free_stack;
  Header *header = buffer->headers + (link & buffer->index_mask);
  u64 *payload = buffer->payloads[link & buffer->index_mask];
  *header = {loop ? link : 0, 1, service, 1};
  payload[0] = first;
  payload[1] = second;
  __atomic_store_n(&buffer->ready_stack, link, __ATOMIC_RELEASE);

  Signal *doorbell = buffer->doorbell;
  __atomic_store_n(doorbell->mailbox, doorbell->event_id, __ATOMIC_SEQ_CST);
  __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(doorbell->event_id));
  while (loop || __atomic_load_n(&header->control, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(1);
  *answer = payload[0];
}

KERNEL plain() {}

// With `take`, it is stopped while it holds every packet.
KERNEL free_stack(u64 *answer, u32 take) {
  Buffer *buffer = ((Buffer *const *)__builtin_amdgcn_implicitarg_ptr())[10];
  *answer = __atomic_exchange_n(&buffer->free_stack, take ? 0 : buffer->free_stack, __ATOMIC_SEQ_CST);
  if (take) __builtin_trap();
}
