// Elements of any dtype as the two types that the emulator computes in: float, and int64_t.
#pragma once

#include "ascendc/dtypes.h"

namespace mco::emulator {

void Load(DType dtype, const void* from, float* to, int64_t count);
void Load(DType dtype, const void* from, int64_t* to, int64_t count);

// Rounds to nearest, and saturates if the core is in that mode.
void Store(DType dtype, const float* from, void* to, int64_t count);

// Wraps.
void Store(DType dtype, const int64_t* from, void* to, int64_t count);

template <class Number>
Number LoadOne(DType dtype, const void* from) {
  Number number;
  Load(dtype, from, &number, 1);
  return number;
}

// Both give NaN if either operand is NaN.
template <class T>
T Larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
T Smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

// The dtypes that an instruction has on the chip.
class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (DType dtype : dtypes) bits_ |= 1u << static_cast<int>(dtype);
  }

  constexpr bool Has(DType dtype) const { return bits_ >> static_cast<int>(dtype) & 1; }

  void Require(DType dtype, const char* name, Site site) const {
    if (!Has(dtype)) Fail(site, Rule::kDType, "the chip has no ", name, " for ", NameOf(dtype));
  }

 private:
  unsigned bits_ = 0;
};

constexpr DTypeSet kFloats{DType::kHalf, DType::kFloat};
constexpr DTypeSet kNumbers{DType::kHalf, DType::kFloat, DType::kInt16, DType::kInt32};
constexpr DTypeSet kWords{DType::kHalf,   DType::kBfloat16, DType::kFloat, DType::kInt16,
                          DType::kUint16, DType::kInt32,    DType::kUint32};

}  // namespace mco::emulator
