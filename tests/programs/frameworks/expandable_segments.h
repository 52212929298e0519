// PyTorch's allocator with `expandable_segments:True`.
#pragma once
#include <map>

#include "ranks.h"
#include "tensors.h"

// Addresses for more than all of the device's memory, in which equal pages come and go.
class Segment {
 public:
  Segment(int device, size_t page) : page_(page), users_{device} {
    size_ = (properties_of(device).totalGlobalMem / 8 * 9 + page - 1) / page * page;
    CHECK(hipMemAddressReserve((void **)&start_, size_, 0, nullptr, 0));
  }
  Segment(const Segment &) = delete;

  ~Segment() {
    while (!pages_.empty()) unmap(pages_.begin()->first);
    CHECK(hipMemAddressFree(start_, size_));
  }

  char *at(size_t page) const { return start_ + page * page_; }
  Tensor tensor(size_t first, size_t pages) const { return Tensor::spanning(at(first), pages * page_); }

  // Fails with nothing changed if the device is full.
  bool grow(size_t first, size_t pages) {
    hipMemAllocationProp properties = memory_on(users_[0], hipMemHandleTypePosixFileDescriptor);
    std::vector<hipMemGenericAllocationHandle_t> made;
    while (made.size() < pages) {
      hipMemGenericAllocationHandle_t handle;
      if (hipError_t status = hipMemCreate(&handle, page_, &properties, 0)) {
        EXPECT(status == hipErrorOutOfMemory && hipGetLastError() == status);
        for (auto unused : made) CHECK(hipMemRelease(unused));
        return false;
      }
      made.push_back(handle);
    }
    map(first, made);
    return true;
  }

  void map(size_t first, const std::vector<hipMemGenericAllocationHandle_t> &handles) {
    for (size_t i = 0; i < handles.size(); i++) CHECK(hipMemMap(at(first + i), page_, 0, pages_[first + i] = handles[i], 0));
    for (int device : users_) allow(device, first, handles.size());
  }

  void unmap(size_t page) {
    CHECK(hipDeviceSynchronize());
    CHECK(hipMemUnmap(at(page), page_));
    CHECK(hipMemRelease(pages_.extract(page).mapped()));
  }

  void add_peer(int device) {
    users_.push_back(device);
    for (auto [page, handle] : pages_) allow(device, page, 1);
  }

  int descriptor_of(size_t page) const {
    int descriptor;
    CHECK(hipMemExportToShareableHandle(&descriptor, pages_.at(page), hipMemHandleTypePosixFileDescriptor, 0));
    return descriptor;
  }

 private:
  // The host is always named too, for the sake of `item()`. So a small BAR rules these segments out, as on ROCm.
  void allow(int device, size_t first, size_t pages) {
    hipMemAccessDesc access[] = {{{hipMemLocationTypeDevice, device}, hipMemAccessFlagsProtReadWrite},
                                 {{hipMemLocationTypeHost, 0}, hipMemAccessFlagsProtReadWrite}};
    CHECK(hipMemSetAccess(at(first), pages * page_, access, 2));
  }

  char *start_;
  size_t size_, page_;
  std::vector<int> users_;
  std::map<size_t, hipMemGenericAllocationHandle_t> pages_;
};

inline void expandable_segments() {
  hipStream_t stream = new_stream();
  Segment small(0, 2 * MiB), large(0, 20 * MiB);
  EXPECT(small.grow(0, 1));
  arange(small.tensor(0, 1), 1, stream);
  // The segment grows beside work that uses it, and a tensor then spans old and new pages.
  EXPECT(small.grow(1, 2));
  add(small.tensor(1, 2), small.tensor(0, 1), 10, stream);
  expect_arange(small.tensor(1, 2), 11, stream);
  arange(small.tensor(0, 3), 50, stream);
  EXPECT(item(small.tensor(0, 3), 255, stream) == 305);

  // `tensor.to("cuda:1")` enables the peer first.
  CHECK(hipSetDevice(1));
  {
    Segment remote(1, 2 * MiB);
    EXPECT(remote.grow(0, 3));
    CHECK(hipDeviceEnablePeerAccess(0, 0));
    small.add_peer(1);
    EXPECT(small.grow(3, 1));
    add(small.tensor(3, 1), small.tensor(0, 3), 1, nullptr);
    expect_arange(small.tensor(3, 1), 51, nullptr);
    CHECK(hipMemcpyAsync(remote.at(0), small.at(0), 6 * MiB, hipMemcpyDeviceToDevice, stream));
    CHECK(hipStreamSynchronize(stream));
    expect_arange(remote.tensor(0, 3), 50, nullptr);
  }
  CHECK(hipSetDevice(0));

  // On a full device, unused pages of one segment make room for another, and its hole is filled later.
  size_t pages = 0;
  while (large.grow(pages, 2)) pages += 2;
  EXPECT(pages >= 4 && free_memory() < 48 * MiB);
  arange(Tensor{(uint32_t *)large.at(3)}, 70, stream);
  EXPECT(!small.grow(4, 24));
  for (size_t page : {0, 1, 2}) large.unmap(page);
  EXPECT(small.grow(4, 24));
  for (size_t page = 4; page < 28; page++) small.unmap(page);
  EXPECT(large.grow(2, 1));
  Tensor across{(uint32_t *)large.at(3) - Tensor::COUNT};
  add(across, Tensor{(uint32_t *)large.at(3)}, 1, stream);
  expect_arange(across, 71, stream);
  expect_arange(small.tensor(0, 3), 50, stream);
}

// Each page goes to the other process as a descriptor. Symmetric memory does the same.
inline void shared_segments() {
  Ranks ranks;
  const uint32_t rank = ranks.rank(), other = 1 - rank;
  const int device = rank;
  CHECK(hipSetDevice(device));
  Segment received(device, 2 * MiB);
  {
    Segment own(device, 2 * MiB);
    EXPECT(own.grow(0, 4));
    arange(own.tensor(1, 3), 1000 * rank, nullptr);
    CHECK(hipDeviceSynchronize());
    std::vector<hipMemGenericAllocationHandle_t> handles(3);
    for (size_t i = 0; i < 3; i++) {
      int mine = own.descriptor_of(1 + i), theirs = ranks.exchange_descriptor(mine);
      CHECK(hipMemImportFromShareableHandle(&handles[i], (void *)(uintptr_t)theirs, hipMemHandleTypePosixFileDescriptor));
      EXPECT(!close(mine) && !close(theirs));
    }
    received.map(0, handles);
    add(received.tensor(0, 3), received.tensor(0, 3), 7, nullptr);
    EXPECT(item(received.tensor(0, 3), 200, nullptr) == 1000 * other + 207);
    ranks.barrier();
    expect_arange(own.tensor(1, 3), 1000 * rank + 7, nullptr);
  }
  // The pages outlive their exporter's mappings and handles.
  ranks.barrier();
  expect_arange(received.tensor(0, 3), 1000 * other + 7, nullptr);
}
