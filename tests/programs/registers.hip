// Kernels that differ only in how many vector registers they take.

#define USING(last) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 256))) void up_to_##last() { asm volatile("" ::: #last); }

USING(v0) USING(v32) USING(v48) USING(v64) USING(v72) USING(v83) USING(v84) USING(v96)
USING(v119) USING(v120) USING(v128) USING(v144) USING(v168) USING(v192) USING(v216) USING(v255)
