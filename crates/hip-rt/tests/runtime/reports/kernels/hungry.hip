// Takes so much of everything that each figure has its widest encoding, and can be overwritten in place.

extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 256))) void hungry() {
  __attribute__((shared)) volatile char staged[0x3474];
  staged[__builtin_amdgcn_workitem_id_x()] = 1;
  asm volatile("" ::: "v255", "a255", "s95");
}
