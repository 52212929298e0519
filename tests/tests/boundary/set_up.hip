// The kernel that programs/module_launch.c runs, by way of a private array so that it needs scratch memory.
extern "C" __attribute__((global)) void squares(const int *in, int *out, int offset) {
  int item = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
  volatile int multiples[20];
  for (int i = 0; i < 20; i++) multiples[i] = in[item] * i;
  out[item] = multiples[item % 20] + in[item] * (item - item % 20) + offset;
}
