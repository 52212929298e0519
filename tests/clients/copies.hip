// Copies in each direction, at odd offsets and sizes. The bytes around each must stay as they were.
#include "check.h"

void check(size_t size, size_t from, size_t to) {
  const size_t room = size + 64;
  auto source = random_below<uint8_t>(room, 256, size);
  std::vector<uint8_t> blank(room, 0xee), wanted = blank, back = blank;
  memcpy(&wanted[to], &source[from], size);

  DeviceArray<uint8_t> original(source), uploaded(blank), copied(blank);
  CHECK(hipMemcpy(uploaded + to, &source[from], size, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(copied + to, original + from, size, hipMemcpyDeviceToDevice));
  CHECK(hipMemcpy(&back[to], original + from, size, hipMemcpyDefault));
  expect_equal("host to device", uploaded.read(), wanted);
  expect_equal("device to device", copied.read(), wanted);
  expect_equal("device to host", back, wanted);
}

void check_rectangle() {
  const size_t width = 37, height = 11, host_pitch = 50;
  auto source = random_below<uint8_t>(host_pitch * height, 256);
  std::vector<uint8_t> back(width * height);
  void *device;
  size_t pitch;
  CHECK(hipMallocPitch(&device, &pitch, width, height));
  EXPECT(pitch >= width);
  CHECK(hipMemcpy2D(device, pitch, source.data(), host_pitch, width, height, hipMemcpyHostToDevice));
  CHECK(hipMemcpy2D(back.data(), width, device, pitch, width, height, hipMemcpyDeviceToHost));
  expect_equal("rectangle", back, tabulate<uint8_t>(back.size(), [&](size_t i) { return source[i / width * host_pitch + i % width]; }));
  CHECK(hipFree(device));
}

int main() {
  for (size_t size : {0, 1, 3, 16, 255, 4097, 70001}) {
    check(size, 0, 0);
    check(size, 1, 3);
    check(size, 20, 4);
  }
  check((2 << 20) + 16, 16, 32);
  check_rectangle();
  return pass("copies");
}
