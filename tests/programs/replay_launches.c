/* replay_launches CODE 'KERNEL X,Y,Z X,Y,Z'...
   Replays a graph of those launches twice, each with one buffer of 192 words, and prints that as JSON. */
#pragma GCC diagnostic ignored "-Wunused-function"
#include "probes.h"

int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphInstantiate(void **executable, void *graph, void *, void *, size_t);
int hipGraphLaunch(void *executable, void *stream);

int main(int argc, char **argv) {
  void *module, *stream, *graph, *executable, *kernel;
  unsigned *out, words[192], groups[3], block[3];
  CHECK(hipModuleLoadData(&module, read_image(argv[1])));
  CHECK(hipMalloc(&out, sizeof words) || hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, 0));
  for (int i = 2; i < argc; i++) {
    char name[32];
    CHECK(7 != sscanf(argv[i], "%31s %u,%u,%u %u,%u,%u", name, groups, groups + 1, groups + 2, block, block + 1, block + 2));
    CHECK(hipModuleGetFunction(&kernel, module, name));
    CHECK(hipModuleLaunchKernel(kernel, groups[0], groups[1], groups[2], block[0], block[1], block[2], 0, stream,
                                (void *[]){&out}, NULL));
  }
  CHECK(hipStreamEndCapture(stream, &graph) || hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  for (int i = 0; i < 2; i++) CHECK(hipGraphLaunch(executable, stream) || hipStreamSynchronize(stream));
  CHECK(hipMemcpy(words, out, sizeof words, 2));
  for (int i = 0; i < 192; i++) printf("%s%u", i ? "," : "{\"out\":[", words[i]);
  puts("]}");
}
