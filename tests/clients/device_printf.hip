// Device printf gives the text and the result that the host's own does, from many waves and streams.
#include <unistd.h>

#include <algorithm>
#include <string>

#include "check.h"

// A string with a width or a precision comes last: AMD's runtimes lose their place after one.
__host__ __device__ void print_cases(int *results, const char *text) {
  *results++ = printf("no conversions\n");
  *results++ = printf("%d %i %u %o %x %X %%\n", -42, 7, -1, 8, 255, 0xabcdef);
  *results++ = printf("%hhd %hhu %hd %hu\n", 200, 300, 40000, 70000);
  *results++ = printf("%ld %lu %lld %llx %zu %td %jd\n", -1L << 40, ~0UL, -5LL, ~0ULL, sizeof(long), (ptrdiff_t)-3,
                      (intmax_t)9);
  *results++ = printf("[%5d] [%-5d] [%05d] [%+d] [% d] [%#x] [%#o] [%.4d]\n", 1, 2, 3, 4, 5, 6, 7, 8);
  *results++ = printf("%f %F %e %E %g %G %a %A\n", 1.5f, 2.25, 1e-7, 3e100, 1e5, 1e-10, 0.1, -8.0);
  *results++ = printf("%.0f %.17g %#.0f %10.3f %-10.1e| %f %F\n", 2.5, 0.1, 1.0, 3.14159, 12345.0, HUGE_VAL, -HUGE_VAL);
  *results++ = printf("%*d %-*d %.*f %*.*f\n", 6, 1, 4, 2, 3, 1.0, 9, 2, -1.0);
  *results++ = printf("%c%c%3c %p\n", 'o', 'k', '!', (void *)0x12345678abcd);
  *results++ = printf("%s|%s|%s|%d\n", "", "1234567", "12345678", 9);
  *results++ = printf("%s %d %s\n", text, 1, text + 250);
  *results++ = printf("%d %20.5s\n", 1, text);
}
const int CASES = 12;

__global__ void cases(int *results, const char *text) { print_cases(results, text); }

__host__ __device__ void print_line(int stream, int i) {
  if (i % 3 == 0) return;
  printf("%d %03d %s\n", stream, i, i % 2 ? "odd" : "even, and so long that it takes more than one request to send it");
}

__global__ void crowd(int stream) { print_line(stream, global_id()); }

// What `print` writes to standard output.
template <class F> std::string captured(F print) {
  FILE *file = tmpfile();
  int saved = dup(1);
  EXPECT(file && dup2(fileno(file), 1) == 1);
  print();
  fflush(stdout);
  EXPECT(dup2(saved, 1) == 1);
  std::string text(lseek(fileno(file), 0, SEEK_END), 0);
  EXPECT(pread(fileno(file), text.data(), text.size(), 0) == (ssize_t)text.size());
  return text;
}

std::vector<std::string> sorted_lines(const std::string &text) {
  std::vector<std::string> lines(1);
  for (char c : text) c == '\n' ? (void)lines.emplace_back() : lines.back().push_back(c);
  std::sort(lines.begin(), lines.end());
  return lines;
}

int main() {
  auto text = tabulate<char>(300, [](size_t i) { return i < 299 ? 'a' + i % 26 : 0; });
  DeviceArray<char> device_text(text);
  DeviceArray<int> results(CASES);
  std::vector<int> wanted_results(CASES);
  auto wanted = captured([&] { print_cases(wanted_results.data(), text.data()); });
  auto got = captured([&] {
    cases<<<1, 1>>>(results, device_text);
    CHECK(hipDeviceSynchronize());
  });
  if (got != wanted) FAIL("the device printed\n%sand the host\n%s", got.c_str(), wanted.c_str());
  expect_equal("results", results.read(), wanted_results);

  // ROCm 5.2 sometimes hangs when two streams print at once.
  const int STREAMS = getenv("ON_ROCM_5_2") ? 1 : 2, BLOCKS = 2, BLOCK = 100;
  got = captured([&] {
    for (int s = 0; s < STREAMS; s++) {
      hipStream_t stream;
      CHECK(hipStreamCreate(&stream));
      crowd<<<BLOCKS, BLOCK, 0, stream>>>(s);
    }
    CHECK(hipDeviceSynchronize());
  });
  wanted = captured([&] {
    for (int s = 0; s < STREAMS; s++)
      for (int i = 0; i < BLOCKS * BLOCK; i++) print_line(s, i);
  });
  EXPECT(sorted_lines(got) == sorted_lines(wanted));
  return pass("device printf");
}
