// `printf` and `assert`. The host does the formatting.
//
// A message is the stream's number, the format, and a word for each argument. A string stands in place, ended
// by a zero and padded to whole words. It travels in pieces of up to seven words, each after a control word.
#pragma once
#pragma clang system_header

#include "hostcall.h"

namespace barehip {
// It is a template so that a module which prints nothing holds none of it.
template <class = void> class _Message {
  static constexpr uint32_t _PRINTF_SERVICE = 2;
  static constexpr uint64_t _FIRST = 1, _LAST = 2, _COUNT_SHIFT = 5, _ID_BITS = ~0xffull;

  _Request piece = {{_FIRST}};
  uint64_t count = 0;
  // How far the arguments so far have got in the format.
  const char *format;
  bool is_in_conversion = false;

  __device__ __attribute__((noinline)) uint64_t send(uint64_t flags) {
    piece.words[0] |= flags | count << _COUNT_SHIFT;
    return call_host(_PRINTF_SERVICE, piece);
  }

  __device__ void add_word(uint64_t word) {
    if (count == 7) piece.words[0] = send(0) & _ID_BITS, count = 0;
    piece.words[++count] = word;
  }

  __device__ __attribute__((noinline)) void add_string(const char *text) {
    for (int used = 8; used == 8; text += 8) {
      uint64_t word = 0;
      for (used = 0; used < 8 && text[used]; used++) word |= uint64_t(uint8_t(text[used])) << 8 * used;
      add_word(word);
    }
  }

  // Moves on to what takes the next argument. Only the format tells `%s` from `%p`.
  __device__ __attribute__((noinline)) bool takes_string() {
    while (char letter = *format) {
      format++;
      if (letter == '%') is_in_conversion = !is_in_conversion;
      if (!is_in_conversion) continue;
      if (letter == '*') return false;
      bool is_length = letter == 'h' || letter == 'l' || letter == 'j' || letter == 'z' || letter == 't' || letter == 'L';
      if (letter >= 'A' && !is_length) return is_in_conversion = false, letter == 's';
    }
    return false;
  }

 public:
  __device__ _Message(uint64_t stream, const char *format) : format(format) { add_word(stream), add_string(format); }

  template <class _T> __device__ void add(_T value) {
    static_assert(!__is_class(_T), "printf takes numbers and pointers; convert a __half to float");
    bool is_string = takes_string();
    if constexpr (__is_floating_point(_T)) add_word(bits_as<uint64_t>(double(value)));
    else if (is_string) add_string(uint64_t(value) ? (const char *)uint64_t(value) : "(null)");
    else add_word(uint64_t(value));
  }

  __device__ int finish() { return send(_LAST); }
};

template <class _Void = void, class... _T> static __device__ int print(uint64_t stream, const char *format, _T... arguments) {
  _Message<_Void> message(stream, format);
  (message.add(arguments), ...);
  return message.finish();
}
}  // namespace barehip

template <class... _T> __attribute__((format(printf, 1, 2))) BAREHIP_INLINE int printf(const char *format, _T... arguments) {
  return barehip::print(0, format, arguments...);
}

// The C library's `assert` calls this too, if a program includes <assert.h>.
template <class _Void = void>
[[noreturn]] static __device__ __attribute__((noinline)) void __assert_fail(const char *claim, const char *file, unsigned line,
                                                                            const char *function) {
  // One lane speaks for its wave.
  if (__lane_id() == __builtin_ctzll(__activemask()))
    barehip::print<_Void>(1, "%s:%u: %s: Device-side assertion `%s' failed.\n", file, line, function, claim);
  __syncwarp();
  __builtin_trap();
}

#ifdef NDEBUG
#define assert(claim) ((void)0)
#else
#define assert(claim) ((claim) ? (void)0 : __assert_fail(#claim, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
