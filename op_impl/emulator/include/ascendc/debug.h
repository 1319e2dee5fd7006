// Printing and assertions. Text goes to the process's standard output; a trace prints nothing.
#pragma once

#include <cassert>
#include <cstdio>

#include "ascendc/tensor.h"

namespace mco::emulator {

// An argument of printf.
struct Printed {
  template <class T>
  Printed(const T& value) {
    if constexpr (std::is_convertible_v<T, const void*>) {
      pointer = value;
      is_text = std::is_convertible_v<T, const char*>;
      integer = reinterpret_cast<intptr_t>(pointer);
    } else if constexpr (std::is_floating_point_v<T> || kIsFloat16<T>) {
      real = value;
    } else {
      integer = static_cast<int64_t>(value);
    }
  }

  int64_t integer = 0;
  std::optional<double> real;
  const void* pointer = nullptr;
  bool is_text = false;
};

void Print(const char* format, std::initializer_list<Printed> arguments);
void Dump(LocalAddress start, DType dtype, uint32_t label, int64_t count, Site site);
void Dump(GlobalAddress start, DType dtype, uint32_t label, int64_t count, Site site);
[[noreturn]] void FailAssertion(Site site, const char* condition, const char* format,
                                std::initializer_list<Printed> arguments);

template <class... Arguments>
[[noreturn]] void AssertionFailed(Site site, const char* condition, const char* format = "",
                                  const Arguments&... arguments) {
  FailAssertion(site, condition, format, {arguments...});
}

}  // namespace mco::emulator

namespace AscendC {

template <class... Arguments>
void printf(const char* format, const Arguments&... arguments) {
  emu::Print(format, {arguments...});
}

template <class... Arguments>
void PRINTF(const char* format, const Arguments&... arguments) {
  emu::Print(format, {arguments...});
}

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t label, uint32_t count, emu::Site site = emu::Here()) {
  emu::Dump(tensor.emulated(), emu::kDTypeOf<typename Tensor::PrimType>, label, count, site);
}

template <class Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t label, uint32_t offset, uint32_t count,
                     emu::Site site = emu::Here()) {
  DumpTensor(tensor[offset], label, count, site);
}

inline void Trap(emu::Site site = emu::Here()) {
  emu::Fail(site, emu::Rule::kAssert, "the kernel calls Trap");
}

}  // namespace AscendC

#define ascendc_assert(condition, ...) \
  ((condition) ? void() : ::mco::emulator::AssertionFailed({__FILE__, __LINE__}, #condition, ##__VA_ARGS__))

// CANN drops these from a build for the chip, arguments and all.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define KERNEL_LOG(...)

// A later <cassert> brings back the C library's assert, which must not end the process either.
#undef assert
#define assert ascendc_assert
#define __assert_fail(condition, file, line, function) \
  ::mco::emulator::AssertionFailed({file, line}, condition)
