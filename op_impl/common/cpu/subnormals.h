// Many processors take over a hundred cycles for arithmetic on subnormals, and a softmax is full of them.
#pragma once

#include <cstdint>

namespace mco {

// While one exists, this thread's subnormal results become zero, as do those of the tasks that it hands out.
class FlushSubnormals {
 public:
  FlushSubnormals() : before_(Mode()) { SetMode(before_ | kFlush); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { SetMode(before_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlush = 1 << 15;
  static uint64_t Mode() { return __builtin_ia32_stmxcsr(); }
  static void SetMode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;
  static uint64_t Mode() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void SetMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t kFlush = 0;
  static uint64_t Mode() { return 0; }
  static void SetMode(uint64_t) {}
#endif

  const uint64_t before_;
};

}  // namespace mco
