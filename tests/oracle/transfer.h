// What the oracle's programs about copies, fills and arrays share.
#pragma once
#include "oracle.h"

constexpr auto H2H = hipMemcpyHostToHost, H2D = hipMemcpyHostToDevice, D2H = hipMemcpyDeviceToHost,
               D2D = hipMemcpyDeviceToDevice, ANY = hipMemcpyDefault;
const auto BAD_KIND = (hipMemcpyKind)7;

struct Bytes : std::vector<unsigned char> {
  // Well-spread bytes, or zeros.
  explicit Bytes(size_t count, unsigned seed = 0) : vector(count) {
    for (size_t i = 0; seed && i < count; i++) at(i) = (i + seed) * 2654435761u >> 19;
  }
  operator unsigned char *() { return data(); }
};

inline unsigned hash(const void *bytes, size_t count) {
  unsigned state = 0;
  for (size_t i = 0; i < count; i++) state = state * 31 + ((const unsigned char *)bytes)[i];
  return state;
}

inline unsigned hash(const Bytes &bytes) { return hash(bytes.data(), bytes.size()); }

inline char *on_device(size_t count, unsigned seed = 0) {
  char *memory;
  if (hipMalloc(&memory, count) || hipMemcpy(memory, Bytes(count, seed), count, H2D)) abort();
  return memory;
}

// The hash of device memory, after all work.
inline unsigned fetch(const void *memory, size_t count) {
  Bytes bytes(count);
  if (hipDeviceSynchronize() || hipMemcpy(bytes, memory, count, D2H)) abort();
  return hash(bytes);
}

inline hipStream_t new_stream() {
  hipStream_t stream;
  if (hipStreamCreate(&stream)) abort();
  return stream;
}

// A copy of `original` with one member changed, which lasts until the next for its type.
#define WITH(original, change) \
  ([&] {                       \
    static auto it = original; \
    it = original;             \
    it.change;                 \
    return &it;                \
  }())
