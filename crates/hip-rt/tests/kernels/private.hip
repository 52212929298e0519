// A kernel whose private size the tests of faults rewrite, since no compiler gives an impossible one.

extern "C" __attribute__((global)) void hoards(unsigned *out) {
  volatile unsigned words[25000];
  words[*out] = 5;
  *out = words[*out];
}
