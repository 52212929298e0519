extern "C" __global__ void print(const char *text, int *lengths) {
  if (threadIdx.x == 0)
    printf("<%5.2f|%-4d|%llx|%c|%*d|%%|%.3s|%p|%zu|%g>\n", 3.14159f, -7, 0xfedcba9876543210, 'q', 3, 5, "abcdef", (const char *)0x1234,
           size_t(1) << 40, 1e100);
  // The lanes' messages take different numbers of pieces.
  if (threadIdx.x % 3) lengths[threadIdx.x] = printf("<%u:%s>\n", unsigned(threadIdx.x), text + threadIdx.x);
}

extern "C" __global__ void insist(unsigned most) { assert(threadIdx.x <= most); }
