// What the oracle's programs share. Each runs on AMD's runtime and on ours, and must print the same lines.
// The arguments of a program, if it has any, name the sections to run.
//
// A file is built for HIP 7 on gfx90a and one later model, and for HIP 6 on gfx90a, and runs over two software GPUs. A
// comment line in it that reads "oracle: also HIP 5" adds that release, and "oracle: only HIP 7" leaves out the others.
//
// A crash, or a step that takes over a minute, is reported with its line. After changing a DIFFERS or adding a function,
// run `cargo xtask api`, which lists the differences with their reasons in reference/api-differences.md.
#pragma once
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

// Sections run in the order of the file. Each starts on device 0, with no last error.
#define SECTION(name)                                                 \
  static void section_##name();                                       \
  static oracle::Section registered_##name(#name, section_##name);    \
  static void section_##name()

// Prints a call and the name of its hipError_t.
#define CODE(...) (oracle::reach(__LINE__), oracle::print<hipError_t>(__LINE__, #__VA_ARGS__, (__VA_ARGS__)))

// Prints an expression and its value: an integer, a float or a string.
#define VALUE(...) (oracle::reach(__LINE__), oracle::print(__LINE__, #__VA_ARGS__, (__VA_ARGS__)))

// A known difference, in a code or a value. Each runtime must give its own result, so a difference that has gone fails.
// Clears the last error.
#define DIFFERS(expression, amds, ours, reason) \
  (oracle::reach(__LINE__),                     \
   oracle::differs(__LINE__, #expression, oracle::text(expression), oracle::text(amds), oracle::text(ours)))

// A call that crashes or hangs AMD's runtime, or has it use freed memory, and so is made only on ours. Clears the last error.
#define AMD_CRASHES(expression, ours) \
  (oracle::reach(__LINE__),           \
   oracle::expect(__LINE__, #expression, on_amd() ? oracle::text(ours) : oracle::text(expression), oracle::text(ours)))

// As DIFFERS and AMD_CRASHES, for one major release of HIP. The others compare the result like any other.
#define DIFFERS_IN(major, expression, amds, ours, reason) \
  (HIP_VERSION_MAJOR == major ? DIFFERS(expression, amds, ours, reason) : VALUE(expression))
#define AMD_CRASHES_IN(major, expression, ours) \
  (HIP_VERSION_MAJOR == major ? AMD_CRASHES(expression, ours) : VALUE(expression))

constexpr bool IS_HIP_7 = HIP_VERSION_MAJOR == 7;

// For tidying up after a difference.
inline bool on_amd() { return !dlsym(RTLD_DEFAULT, "barehipGetLastErrorMessage"); }

// The harness defines MODEL as the GPU's name.
inline bool is_model(const char *start) { return !strncmp(MODEL, start, strlen(start)); }
inline bool is_radeon() { return is_model("gfx1"); }
inline bool has_images() { return !is_model("gfx942"); }

namespace oracle {

// Far more than any one step needs: past it, SIGALRM ends a program that hangs.
constexpr unsigned SECONDS_PER_STEP = 60;

struct Section {
  const char *name;
  void (*run)();

  static std::vector<Section> &all() {
    static std::vector<Section> sections;
    return sections;
  }
  Section(const char *name, void (*run)()) : name(name), run(run) { all().push_back(*this); }
};

inline void reach(int line) {
  alarm(SECONDS_PER_STEP);
  fprintf(stderr, "reached line %d\n", line);
}

inline std::string text(hipError_t code) { return hipGetErrorName(code); }
inline std::string text(const std::string &string) { return '"' + string + '"'; }
inline std::string text(const char *string) { return string ? text(std::string(string)) : "null"; }
inline std::string text(char *string) { return text(static_cast<const char *>(string)); }

template <class T> std::string text(T number) {
  static_assert(!std::is_pointer<T>::value, "addresses differ from run to run: print a comparison or an offset");
  char digits[32];
  if (std::is_floating_point<T>::value) snprintf(digits, sizeof digits, "%.9g", (double)number);
  else if (std::is_unsigned<T>::value) snprintf(digits, sizeof digits, "%llu", (unsigned long long)number);
  else snprintf(digits, sizeof digits, "%lld", (long long)number);
  return digits;
}

template <class T> void print(int line, const char *expression, T value) {
  printf("%d: %s -> %s\n", line, expression, text(value).c_str());
}

inline void expect(int line, const char *expression, const std::string &got, const std::string &wanted) {
  if (got == wanted) printf("%d: %s -> as listed\n", line, expression);
  else printf("%d: %s -> NOT AS LISTED: %s, not %s\n", line, expression, got.c_str(), wanted.c_str());
  (void)hipGetLastError();
}

inline void differs(int line, const char *expression, const std::string &got, const std::string &amds,
                    const std::string &ours) {
  expect(line, expression, got, amds == ours ? "two different results" : on_amd() ? amds : ours);
}

}  // namespace oracle

int main(int count, char **chosen) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  printf("runtime: %s\n", on_amd() ? "AMD" : "barehip");
  for (const oracle::Section &section : oracle::Section::all()) {
    bool is_chosen = count == 1;
    for (int i = 1; i < count; i++) is_chosen |= !strcmp(chosen[i], section.name);
    if (!is_chosen) continue;
    alarm(oracle::SECONDS_PER_STEP);
    printf("section %s\n", section.name);
    (void)hipSetDevice(0);
    (void)hipGetLastError();
    section.run();
  }
  printf("end\n");
  // Exit handlers are not under test, and AMD's may trip over what bad arguments left behind.
  _Exit(0);
}
