// The vendor's library of element-by-element functions, which are several instructions each on the chip.
#pragma once

#include "ascendc/elementwise.h"

namespace mco::emulator {

// Without a tensor, a function takes what it needs from the UB that TPipe has left.
struct Scratch {
  Scratch() = default;
  Scratch(const AscendC::LocalTensor<uint8_t>& tensor) : tensor(tensor) {}

  std::optional<AscendC::LocalTensor<uint8_t>> tensor;
};

void CallLibrary(Operation operation, Strided dst, std::initializer_list<Strided> sources, double scalar,
                 const Scratch& scratch, int64_t count, Site site);

}  // namespace mco::emulator

// One overload. `parameters` follow dst, and `...` are the sources, the scalar, the scratch and the count.
// The vendor's flags after T save scratch space or trade accuracy for speed. The emulator has one version.
#define MCO_FORM(Name, operation, parameters, ...)                                            \
  template <class T, bool = false, bool = false>                                              \
  void Name(const LocalTensor<T>& dst, MCO_UNWRAP parameters, emu::Site site = emu::Here()) { \
    emu::CallLibrary(emu::Operation::k##operation, dst, __VA_ARGS__, site);                   \
  }

#define MCO_TENSOR const LocalTensor<T>&
#define MCO_SCRATCH const LocalTensor<uint8_t>& scratch

#define MCO_BY_COUNT(Name, operation, parameters, ...)                                       \
  MCO_FORM(Name, operation, (MCO_UNWRAP parameters, uint32_t count), __VA_ARGS__, {}, count) \
  MCO_FORM(Name, operation, (MCO_UNWRAP parameters, MCO_SCRATCH, uint32_t count), __VA_ARGS__, scratch, count)

// Without a count it is the size of `src`.
#define MCO_ALL_FORMS(Name, operation, parameters, ...)                 \
  MCO_BY_COUNT(Name, operation, parameters, __VA_ARGS__)                \
  MCO_FORM(Name, operation, parameters, __VA_ARGS__, {}, src.GetSize()) \
  MCO_FORM(Name, operation, (MCO_UNWRAP parameters, MCO_SCRATCH), __VA_ARGS__, scratch, src.GetSize())

#define MCO_UNARY_IN(FORMS, Name)                                                                           \
  FORMS(Name, Name, (MCO_TENSOR src), {src}, 0)                                                             \
  MCO_BY_POINTER(Name, (class T, bool = false), (MCO_TENSOR dst, MCO_TENSOR src, uint32_t count), dst, src, \
                 count)

#define MCO_BINARY_IN(FORMS, Name)                                       \
  FORMS(Name, Name, (MCO_TENSOR src, MCO_TENSOR other), {src, other}, 0) \
  MCO_BY_POINTER(Name, (class T, bool = false),                          \
                 (MCO_TENSOR dst, MCO_TENSOR src, MCO_TENSOR other, uint32_t count), dst, src, other, count)

#define MCO_WITHOUT_SCRATCH(Name, operation, parameters, ...)                                \
  MCO_FORM(Name, operation, (MCO_UNWRAP parameters, uint32_t count), __VA_ARGS__, {}, count) \
  MCO_FORM(Name, operation, parameters, __VA_ARGS__, {}, src.GetSize())

#define MCO_UNARY(Name) MCO_UNARY_IN(MCO_ALL_FORMS, Name)

namespace AscendC {

// clang-format off
MCO_UNARY(Sin) MCO_UNARY(Cos) MCO_UNARY(Tan) MCO_UNARY(Asin) MCO_UNARY(Acos) MCO_UNARY(Atan)
MCO_UNARY(Sinh) MCO_UNARY(Cosh) MCO_UNARY(Tanh) MCO_UNARY(Asinh) MCO_UNARY(Acosh) MCO_UNARY(Atanh)
MCO_UNARY(Erf) MCO_UNARY(Erfc) MCO_UNARY(Lgamma) MCO_UNARY(Log2) MCO_UNARY(Sigmoid)
MCO_UNARY(Sign) MCO_UNARY(Trunc) MCO_UNARY(Frac)

MCO_UNARY_IN(MCO_BY_COUNT, Floor) MCO_UNARY_IN(MCO_BY_COUNT, Ceil) MCO_UNARY_IN(MCO_BY_COUNT, Round)
MCO_UNARY_IN(MCO_BY_COUNT, Gelu) MCO_UNARY_IN(MCO_BY_COUNT, FasterGelu)
MCO_UNARY_IN(MCO_WITHOUT_SCRATCH, Log) MCO_UNARY_IN(MCO_WITHOUT_SCRATCH, Log10)

MCO_BINARY_IN(MCO_ALL_FORMS, Power) MCO_BINARY_IN(MCO_ALL_FORMS, Fmod) MCO_BINARY_IN(MCO_ALL_FORMS, Xor)
MCO_BINARY_IN(MCO_ALL_FORMS, GeGLU) MCO_BINARY_IN(MCO_BY_COUNT, ReGlu)

MCO_ALL_FORMS(Power, PowerByScalar, (MCO_TENSOR src, const T& exponent), {src}, exponent)
MCO_ALL_FORMS(Power, PowerOfScalar, (const T& base, MCO_TENSOR src), {src}, base)
MCO_BY_POINTER(Power, (class T, bool = false), (MCO_TENSOR dst, MCO_TENSOR src, const T& exponent, uint32_t count),
               dst, src, exponent, count)
MCO_ALL_FORMS(SwiGLU, SwiGLU, (MCO_TENSOR src, MCO_TENSOR gate, float beta), {src, gate}, beta)
MCO_FORM(Silu, Silu, (MCO_TENSOR src, uint32_t count), {src}, 0, {}, count)
MCO_FORM(Swish, Swish, (MCO_TENSOR src, uint32_t count, T beta), {src}, beta, {}, count)
MCO_FORM(ClampMax, ClampMax, (MCO_TENSOR src, T most, uint32_t count), {src}, most, {}, count)
MCO_FORM(ClampMax, ClampMax, (MCO_TENSOR src, MCO_SCRATCH, T most, uint32_t count), {src}, most, scratch, count)
MCO_FORM(ClampMin, ClampMin, (MCO_TENSOR src, T least, uint32_t count), {src}, least, {}, count)
MCO_FORM(ClampMin, ClampMin, (MCO_TENSOR src, MCO_SCRATCH, T least, uint32_t count), {src}, least, scratch, count)
    // clang-format on

    // With terms of a Taylor series.
    template <class T, uint8_t kTerms, bool = false>
    void Exp(MCO_TENSOR dst, MCO_TENSOR src, MCO_SCRATCH, uint32_t count, emu::Site site = emu::Here()) {
  emu::CallLibrary(emu::Operation::kTaylorExp, dst, {src}, 0, scratch, count, site);
}

template <class T, uint8_t kTerms, bool = false>
void Exp(MCO_TENSOR dst, MCO_TENSOR src, uint32_t count, emu::Site site = emu::Here()) {
  emu::CallLibrary(emu::Operation::kTaylorExp, dst, {src}, 0, {}, count, site);
}

}  // namespace AscendC

#undef MCO_FORM
#undef MCO_TENSOR
#undef MCO_SCRATCH
#undef MCO_BY_COUNT
#undef MCO_ALL_FORMS
#undef MCO_WITHOUT_SCRATCH
#undef MCO_UNARY_IN
#undef MCO_BINARY_IN
#undef MCO_UNARY
