// Kernels that each need other registers set, and no hidden argument.
//
// build: forms.gfx1100.co
// build: forms.gfx1151.co
// build: forms.gfx1201.co

#define KERNEL(name) extern "C" __attribute__((global)) void name(unsigned *out)
#define LANE __builtin_amdgcn_workitem_id_x()

// For 2 by 3 groups of 8 by 4.
KERNEL(grid) {
  unsigned group = __builtin_amdgcn_workgroup_id_y() * 2 + __builtin_amdgcn_workgroup_id_x();
  out[group * 32 + __builtin_amdgcn_workitem_id_y() * 8 + LANE] = group + LANE;
}

KERNEL(lds) {
  __attribute__((shared)) volatile unsigned words[300];
  words[299 - LANE] = out[LANE];
  out[LANE] = 3 * words[299 - (LANE ^ 1)];
}

KERNEL(scratch) {
  volatile unsigned words[20];
  words[LANE % 20] = out[LANE];
  out[LANE] = words[LANE % 20] + 1;
}

// Adds the width of its grid.
KERNEL(packet) { out[LANE] += ((const unsigned *)__builtin_amdgcn_dispatch_ptr())[3]; }
