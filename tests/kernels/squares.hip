// For programs/module_launch.c. Work-groups have 64 items.
extern "C" __attribute__((global)) void squares(const int *in, int *out, int offset) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
  out[i] = in[i] * in[i] + offset;
}
