// A kernel with source lines, whose numbers the tests of faults know.
//
// build: lines.bundle --offload-arch=gfx90a,gfx1201 -gline-tables-only -fdebug-compilation-dir=.

static __attribute__((device)) void put(unsigned *target) {
  *target = 7;
}

extern "C" __attribute__((global)) void stores(unsigned *out) {
  if (__builtin_amdgcn_workitem_id_y() == 5 && __builtin_amdgcn_workitem_id_x() == 3) put(out);
}
