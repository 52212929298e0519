// A wave's request to the runtime, through the buffer that every HIP runtime gives a kernel for that.
//
// The wave pops a packet from the free stack, fills it, pushes it on the ready stack, rings the doorbell,
// and waits for the host to clear the packet's flag. A link to a packet is its index under a tag.
#pragma once
#pragma clang system_header

#include "wave.h"

// hip-build defines it. The buffer's place among the hidden arguments changed in version 5.
#ifndef BAREHIP_CODE_OBJECT_VERSION
#define BAREHIP_CODE_OBJECT_VERSION 5
#endif

#define BAREHIP_SYSTEM(operation, ...) __hip_atomic_##operation(__VA_ARGS__, __HIP_MEMORY_SCOPE_SYSTEM)

namespace barehip {
// What one lane sends. The answer replaces the first word.
struct _Request { uint64_t words[8]; };

// HSA's `amd_signal_t`.
struct _Signal {
  uint64_t kind, value, *mailbox;
  uint32_t event;

  __device__ __forceinline__ void ring() {
    // Release: pairs with the host's load of the signal.
    BAREHIP_SYSTEM(fetch_add, &value, 1, __ATOMIC_RELEASE);
    if (!mailbox) return;
    // Release: pairs with the driver's load, when it takes the interrupt.
    BAREHIP_SYSTEM(store, mailbox, event, __ATOMIC_RELEASE);
    constexpr int _INTERRUPT = 1;
    __builtin_amdgcn_s_sendmsg(_INTERRUPT, __builtin_amdgcn_readfirstlane(event) & 0x7fffff);
  }
};

struct _HostcallBuffer {
  struct _Header {
    uint64_t next, lanes;
    uint32_t service, is_pending;
  } *headers;
  _Request (*payloads)[64];
  _Signal *doorbell;
  uint64_t free_stack, ready_stack, index_mask;

  // There is a packet for each wave that can be resident, so the stack is never empty.
  __device__ __forceinline__ uint64_t pop_free() {
    // Acquire, here and below: pairs with the release in `push`.
    uint64_t top = BAREHIP_SYSTEM(load, &free_stack, __ATOMIC_ACQUIRE), next;
    do next = BAREHIP_SYSTEM(load, &headers[top & index_mask].next, __ATOMIC_RELAXED);
    while (!BAREHIP_SYSTEM(compare_exchange_strong, &free_stack, &top, next, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE));
    return top;
  }

  __device__ __forceinline__ void push(uint64_t *stack, uint64_t link) {
    uint64_t top = BAREHIP_SYSTEM(load, stack, __ATOMIC_RELAXED);
    do BAREHIP_SYSTEM(store, &headers[link & index_mask].next, top, __ATOMIC_RELAXED);
    // Release: pairs with the acquire of whoever takes the packet.
    while (!BAREHIP_SYSTEM(compare_exchange_strong, stack, &top, link, __ATOMIC_RELEASE, __ATOMIC_RELAXED));
  }
};

BAREHIP_FUNCTION uint64_t call_host(uint32_t service, const _Request &request) {
  constexpr int _PLACE = BAREHIP_CODE_OBJECT_VERSION >= 5 ? 10 : 3;
  _HostcallBuffer *buffer = ((_HostcallBuffer *const *)__builtin_amdgcn_implicitarg_ptr())[_PLACE];
  uint64_t lanes = __activemask(), link = 0;
  bool leads = __lane_id() == __builtin_ctzll(lanes);
  if (leads) link = buffer->pop_free();
  link = uint64_t(__builtin_amdgcn_readfirstlane(link >> 32)) << 32 | uint32_t(__builtin_amdgcn_readfirstlane(link));

  _HostcallBuffer::_Header *header = &buffer->headers[link & buffer->index_mask];
  _Request *own = &buffer->payloads[link & buffer->index_mask][__lane_id()];
  *own = request;
  __syncwarp();
  if (leads) {
    header->lanes = lanes, header->service = service, header->is_pending = 1;
    buffer->push(&buffer->ready_stack, link);
    buffer->doorbell->ring();
  }
  __syncwarp();
  // Acquire: pairs with the host's release of the packet.
  while (__builtin_amdgcn_readfirstlane(BAREHIP_SYSTEM(load, &header->is_pending, __ATOMIC_ACQUIRE)) & 1)
    __builtin_amdgcn_s_sleep(1);
  uint64_t answer = own->words[0];
  __syncwarp();
  if (leads) {
    // A new tag fails the pop of any wave that read the old link. Zero would end the stack.
    uint64_t step = buffer->index_mask + 1;
    buffer->push(&buffer->free_stack, link + step ? link + step : step);
  }
  return answer;
}
}  // namespace barehip
