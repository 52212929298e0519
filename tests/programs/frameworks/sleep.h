// vLLM's sleep mode, which gives a model's memory back and keeps its addresses, so that its graphs stay valid.
#pragma once
#include <algorithm>

#include "tensors.h"

class Sleeper {
 public:
  explicit Sleeper(size_t bytes) {
    hipCtx_t context;
    CHECK(hipCtxGetCurrent(&context));
    if (!context) {
      CHECK(hipDevicePrimaryCtxRetain(&context, 0));
      CHECK(hipCtxSetCurrent(context));
    }
    size_t granule;
    CHECK(hipMemGetAllocationGranularity(&granule, &properties_, hipMemAllocationGranularityMinimum));
    size = (bytes + granule - 1) / granule * granule;
    CHECK(hipMemAddressReserve((void **)&start, size, granule, nullptr, 0));
    wake();
  }

  ~Sleeper() {
    unmap();
    CHECK(hipMemAddressFree(start, size));
  }

  void wake() {
    for (size_t at = 0; at < size; at += CHUNK) CHECK(hipMemCreate(&chunks_.emplace_back(), chunk_at(at), &properties_, 0));
    for (size_t at = 0; at < size; at += CHUNK) CHECK(hipMemMap(start + at, chunk_at(at), 0, chunks_[at / CHUNK], 0));
    hipMemAccessDesc access = {properties_.location, hipMemAccessFlagsProtReadWrite};
    CHECK(hipMemSetAccess(start, size, &access, 1));
  }

  // ROCm frees the memory only with its addresses, so vLLM frees them and must get the same ones again.
  void sleep() {
    void *again;
    unmap();
    CHECK(hipMemAddressFree(start, size));
    CHECK(hipMemAddressReserve(&again, size, 0, start, 0));
    EXPECT(again == start);
  }

  char *start;
  size_t size;

 private:
  static constexpr size_t CHUNK = 4 * MiB;

  size_t chunk_at(size_t offset) const { return std::min(CHUNK, size - offset); }

  void unmap() {
    for (size_t i = 0; i < chunks_.size(); i++) CHECK(hipMemUnmap(start + i * CHUNK, chunk_at(i * CHUNK)));
    for (auto chunk : chunks_) CHECK(hipMemRelease(chunk));
    chunks_.clear();
  }

  hipMemAllocationProp properties_ = memory_on(0, hipMemHandleTypeNone);
  std::vector<hipMemGenericAllocationHandle_t> chunks_;
};

inline void sleep_and_wake() {
  hipStream_t stream = new_stream();
  Sleeper weights(5 * MiB + 100), cache(40 * MiB);
  // The output lies across two chunks.
  Tensor model = Tensor::spanning(weights.start, weights.size), output{(uint32_t *)(cache.start + 4 * MiB) - 100};
  void *backup;
  CHECK(hipHostAlloc(&backup, weights.size, hipHostAllocDefault));
  arange(model, 3, stream);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add(model, model, 10, stream);
  CHECK(hipMemcpyAsync(cache.start + 20 * MiB, model.data, 4, hipMemcpyDeviceToDevice, stream));
  add(output, model, 0, stream);
  hipGraphExec_t step = end_capture(stream, 3);

  for (uint32_t first : {13, 23, 33}) {
    CHECK(hipGraphLaunch(step, stream));
    expect_arange(output, first, stream);
    uint32_t copied;
    CHECK(hipMemcpy(&copied, cache.start + 20 * MiB, 4, hipMemcpyDefault));
    EXPECT(copied == first);

    // The weights are saved, and the cache is dropped. vLLM asserts that the memory has come free.
    CHECK(hipMemcpy(backup, weights.start, weights.size, hipMemcpyDefault));
    const size_t awake = free_memory();
    weights.sleep();
    cache.sleep();
    EXPECT(free_memory() >= awake + 44 * MiB);
    // A trainer has the GPU meanwhile.
    { DeviceArray<char> trainer(awake + 20 * MiB); }
    weights.wake();
    CHECK(hipMemcpy(weights.start, backup, weights.size, hipMemcpyDefault));
    cache.wake();
  }
  CHECK(hipGraphExecDestroy(step));
  CHECK(hipHostFree(backup));
  // An allocation may be freed in its sleep.
  cache.sleep();
}
