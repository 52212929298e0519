// The calls that PyTorch and vLLM make, in their order and with their flags. The argument names one sequence.
#include "all_reduce.h"
#include "caching_allocator.h"
#include "expandable_segments.h"
#include "graph_pools.h"
#include "sleep.h"

int main(int count, char **arguments) {
  const struct {
    const char *name;
    void (*run)();
  } sequences[] = {
      {"caching_allocator", caching_allocator},
      {"shared_tensors", shared_tensors},
      {"expandable_segments", expandable_segments},
      {"shared_segments", shared_segments},
      {"private_pools", [] { private_pools(false); }},
      {"expandable_private_pools", [] { private_pools(true); }},
      {"failed_capture", failed_capture},
      {"stream_ordered_backend", stream_ordered_backend},
      {"sleep_and_wake", sleep_and_wake},
      {"all_reduce", [] { all_reduce(false); }},
      {"all_reduce_one_gpu_each", [] { all_reduce(true); }},
  };
  for (auto sequence : sequences)
    if (count == 2 && !strcmp(arguments[1], sequence.name)) return sequence.run(), pass(sequence.name);
  FAIL("name a sequence");
}
