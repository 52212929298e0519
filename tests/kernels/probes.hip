// For programs/bad_input.c and programs/warm_launches.c.
//
// build: probes.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201
// build: probes.gfx900.bundle

#define KERNEL extern "C" __attribute__((global)) void

// It reads hidden arguments, and declares 1 KiB of LDS.
KERNEL count(unsigned *total) {
  __attribute__((shared)) volatile unsigned staged[256];
  staged[*total % 256] = __builtin_amdgcn_workgroup_size_y();
  *total += staged[*total % 256];
}

__attribute__((amdgpu_flat_work_group_size(1, 128))) KERNEL bounded() {}
