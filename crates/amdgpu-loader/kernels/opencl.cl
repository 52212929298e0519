// What HIP leaves out of the metadata: argument names and types, a required work-group size,
// pointers to LDS, and the kernels that run constructors and destructors.
// build: opencl.gfx90a.co -cl-kernel-arg-info

volatile global int state;

__attribute__((constructor)) void set_up(void) { state = 1; }
__attribute__((destructor)) void tear_down(void) { state = 2; }

__attribute__((reqd_work_group_size(8, 4, 2))) kernel void shaped(global float *out, local long *tile,
                                                                  uint count) {
  *out = tile[count] + state;
}

// The address escapes, so the compiler must declare the hidden arguments.
kernel void hidden(global ulong *out) { *out = (ulong)__builtin_amdgcn_implicitarg_ptr(); }
