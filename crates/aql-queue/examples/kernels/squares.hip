// It reads no hidden argument, so its one pointer is all that a dispatch must give it.
extern "C" __attribute__((global)) void squares(unsigned *out) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  out[i] = i * i;
}
