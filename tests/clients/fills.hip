// Fills of 8, 16 and 32 bits, at odd offsets and sizes. The bytes around each must stay as they were.
#include "check.h"

// AMD's 5.2.3 runtime overruns the buffer when a fill ends before the first 8-byte boundary.
bool is_spared(size_t start, size_t size) { return getenv("ON_ROCM_5_2") && start % 8 && start % 8 + size < 8; }

template <class T, class Fill> void check(const char *what, T value, Fill fill) {
  for (size_t count : {1, 3, 64, 1001, 33333})
    for (size_t offset : {0, 1, 7}) {
      if (is_spared(offset * sizeof(T), count * sizeof(T))) continue;
      std::vector<T> wanted(count + 32, 0x11);
      DeviceArray<T> cells(wanted);
      CHECK(fill(cells + offset, value, count));
      for (size_t i = 0; i < count; i++) wanted[offset + i] = value;
      expect_equal(what, cells.read(), wanted);
    }
}

int main() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  // hipMemset takes an int, and must use only its low byte.
  check<uint8_t>("bytes", 0xa5, [](void *at, int value, size_t n) { return hipMemset(at, 0x1200 + value, n); });
  check<uint8_t>("bytes on a stream", 0, [&](void *at, int value, size_t n) { return hipMemsetAsync(at, value, n, stream); });
  check<uint16_t>("halves", 0xbeef, hipMemsetD16);
  check<uint32_t>("words", 0x12345678, hipMemsetD32);
  CHECK(hipStreamDestroy(stream));
  return pass("fills");
}
