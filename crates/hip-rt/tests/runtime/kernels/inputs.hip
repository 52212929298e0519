// A kernel that reads what only AQL's firmware would give it. Version 4 takes the queue's address in registers.
//
// build: inputs.bundle --offload-arch=gfx1030,gfx1100,gfx1151,gfx1201 -mcode-object-version=4 --offload-compress

// Words 1 to 7 of its packet, whether that names its arguments, and the length of its queue's ring.
extern "C" __attribute__((global)) void inputs(unsigned *out) {
  auto packet = (const unsigned *)__builtin_amdgcn_dispatch_ptr();
  for (int i = 0; i < 7; i++) out[i] = packet[i + 1];
  out[7] = ((const unsigned long *)packet)[5] == (unsigned long)__builtin_amdgcn_kernarg_segment_ptr();
  out[8] = ((const unsigned *)__builtin_amdgcn_queue_ptr())[6];
}
