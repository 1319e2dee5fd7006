#include "op_impl/emulator/vector/operations.h"

namespace mco::emulator {
namespace {

constexpr DTypeSet kHalfwords{DType::kInt16, DType::kUint16};
constexpr DTypeSet kIntegers{DType::kInt16, DType::kUint16, DType::kInt32, DType::kUint32};
constexpr DTypeSet kFloatsOrInt16{DType::kHalf, DType::kFloat, DType::kInt16};
constexpr DTypeSet kFloatsOrInt32{DType::kHalf, DType::kFloat, DType::kInt32};

constexpr Cost kFast{1, 0}, kSlow{0, 1};

template <class Number>
Number Rectified(Number x) {
  return Larger<Number>(x, 0);
}

// The vendor says only that Reciprocal and Rsqrt miss 1e-3 in half and 1e-4 in float. Nine bits miss both.
float Rough(float x) {
  int exponent;
  const float fraction = std::frexp(x, &exponent);
  return std::ldexp(std::nearbyint(fraction * 512), exponent - 9);
}

// The vendor's way, which loses digits near 0.
float TanhByExp(float x) {
  const float e = std::exp(2 * Smaller(Larger(x, -8.8f), 8.8f));
  return (e - 1) / (e + 1);
}

float TanhGelu(float x) { return x / (1 + std::exp(-1.5957691216f * (x + 0.044715f * x * x * x))); }

}  // namespace

#define MCO_LOOP(Number, expression)                               \
  [](Number* x, const Number* y, const Number* z, int64_t count) { \
    for (int64_t i = 0; i < count; ++i) {                          \
      [[maybe_unused]] const Number a = x[i], b = y[i], d = z[i];  \
      x[i] = (expression);                                         \
    }                                                              \
  }
#define MCO_FLOATS(expression) MCO_LOOP(float, expression), nullptr
#define MCO_INTEGERS(expression) nullptr, MCO_LOOP(int64_t, expression)
#define MCO_BOTH(expression) MCO_LOOP(float, expression), MCO_LOOP(int64_t, expression)
#define MCO_DEFINE(Name, ...)                                    \
  case Operation::k##Name: {                                     \
    static constexpr Definition kDefinition{#Name, __VA_ARGS__}; \
    return kDefinition;                                          \
  }

// Costs are from the vendor's table of peak rates. For the library's functions they count its instructions.
const Definition& DefinitionOf(Operation operation) {
  switch (operation) {
    MCO_DEFINE(Abs, kFloats, kFast, MCO_FLOATS(std::fabs(a)))
    MCO_DEFINE(Exp, kFloats, kSlow, MCO_FLOATS(std::exp(a)))
    MCO_DEFINE(Ln, kFloats, kSlow, MCO_FLOATS(std::log(a)))
    MCO_DEFINE(Sqrt, kFloats, kSlow, MCO_FLOATS(std::sqrt(a)))
    MCO_DEFINE(Rsqrt, kFloats, kFast, MCO_FLOATS(Rough(1 / std::sqrt(a))))
    MCO_DEFINE(Reciprocal, kFloats, kFast, MCO_FLOATS(Rough(1 / a)))
    MCO_DEFINE(Relu, kFloatsOrInt32, kFast, MCO_BOTH(Rectified(a)))
    MCO_DEFINE(Not, kHalfwords, kFast, MCO_INTEGERS(~a))

    MCO_DEFINE(Adds, kNumbers, kFast, MCO_BOTH(a + b))
    MCO_DEFINE(Muls, kNumbers, kFast, MCO_BOTH((a * b)))
    MCO_DEFINE(Maxs, kNumbers, kFast, MCO_BOTH(Larger(a, b)))
    MCO_DEFINE(Mins, kNumbers, kFast, MCO_BOTH(Smaller(a, b)))
    MCO_DEFINE(LeakyRelu, kFloats, kFast, MCO_FLOATS(a < 0 ? a * b : a))
    // A signed number keeps its sign bit, which `d` holds here.
    MCO_DEFINE(ShiftLeft, kIntegers, kFast, MCO_INTEGERS((static_cast<uint64_t>(a) << b & ~d) | (a & d)))
    MCO_DEFINE(ShiftRight, kIntegers, kFast, MCO_INTEGERS(a >> b))
    MCO_DEFINE(ShiftRightRounded, kIntegers, kFast, MCO_INTEGERS((a + (int64_t{1} << b >> 1)) >> b))

    MCO_DEFINE(Add, kNumbers, kFast, MCO_BOTH(a + b))
    MCO_DEFINE(Sub, kNumbers, kFast, MCO_BOTH(a - b))
    MCO_DEFINE(Mul, kNumbers, kFast, MCO_BOTH((a * b)))
    MCO_DEFINE(Div, kFloats, kSlow, MCO_FLOATS(a / b))
    MCO_DEFINE(Max, kNumbers, kFast, MCO_BOTH(Larger(a, b)))
    MCO_DEFINE(Min, kNumbers, kFast, MCO_BOTH(Smaller(a, b)))
    MCO_DEFINE(And, kHalfwords, kFast, MCO_INTEGERS((a & b)))
    MCO_DEFINE(Or, kHalfwords, kFast, MCO_INTEGERS(a | b))
    MCO_DEFINE(AddRelu, kFloatsOrInt16, kFast, MCO_BOTH(Rectified(a + b)))
    MCO_DEFINE(SubRelu, kFloatsOrInt16, kFast, MCO_BOTH(Rectified(a - b)))

    MCO_DEFINE(Axpy, kFloats, kFast, MCO_FLOATS(a * b + d))
    MCO_DEFINE(MulAddDst, kFloats, {2, 0}, MCO_FLOATS(a * b + d))
    MCO_DEFINE(FusedMulAdd, kFloats, kFast, MCO_FLOATS(a * d + b))
    MCO_DEFINE(MulAddRelu, kFloats, kFast, MCO_FLOATS(Rectified(a * d + b)))

    MCO_DEFINE(Sigmoid, kFloats, {3, 2}, MCO_FLOATS(1 / (1 + std::exp(-a))))
    MCO_DEFINE(Silu, kFloats, {2, 2}, MCO_FLOATS(a / (1 + std::exp(-a))))
    MCO_DEFINE(Tanh, kFloats, {5, 2}, MCO_FLOATS(TanhByExp(a)))
    MCO_DEFINE(Gelu, kFloats, {11, 3}, MCO_FLOATS(TanhGelu(a)))
    MCO_DEFINE(Erf, kFloats, {23, 1}, MCO_FLOATS(std::erf(a)))
  }
  __builtin_unreachable();
}

}  // namespace mco::emulator
