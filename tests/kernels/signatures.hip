// For tests/launch_command.rs, and for tests/doctor.rs, which needs a bundle for gfx90a alone.
// The names are mangled, and so give the parameters' types.
//
// build: signatures.bundle --offload-arch=gfx90a

#define KERNEL __attribute__((global)) void

static __attribute__((device)) unsigned item() {
  return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
}

template <class T> KERNEL scale(T factor, const T *in, T *out) { out[item()] = factor * in[item()]; }
template KERNEL scale(float, const float *, float *);
template KERNEL scale(double, const double *, double *);

struct Pair { short first, second; };

KERNEL widen(long *out, signed char small, bool flag, Pair pair, unsigned long big) {
  out[0] = small, out[1] = flag, out[2] = pair.first, out[3] = pair.second, out[4] = big;
}

KERNEL copy_bytes(const char *in, char *out) { out[item()] = in[item()]; }

// States the work-items of the grid, the last of them through dynamic LDS.
extern "C" KERNEL shape(unsigned *out) {
  extern __attribute__((shared)) volatile unsigned staged[];
  staged[100] = __builtin_amdgcn_grid_size_z();
  out[0] = __builtin_amdgcn_grid_size_x(), out[1] = __builtin_amdgcn_grid_size_y(), out[2] = staged[100];
}
