#include "op_impl/emulator/vector/operations.h"

namespace mco::emulator {
namespace {

constexpr DTypeSet kHalfwords{DType::kInt16, DType::kUint16};
constexpr DTypeSet kIntegers{DType::kInt16, DType::kUint16, DType::kInt32, DType::kUint32};
constexpr DTypeSet kFloatsOrInt16{DType::kHalf, DType::kFloat, DType::kInt16};
constexpr DTypeSet kFloatsOrInt32{DType::kHalf, DType::kFloat, DType::kInt32};
constexpr DTypeSet kAllFloats{DType::kHalf, DType::kBfloat16, DType::kFloat};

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

// The vendor's manual leaves the result open outside this range.
float Reduced(float angle) { return std::fabs(angle) <= 65504 ? angle : NAN; }

float Swished(float x, float beta) { return x / (1 + std::exp(-beta * x)); }

int64_t Raised(int64_t base, int64_t exponent) {
  if (exponent < 0 && std::abs(base) != 1) return 0;
  uint64_t result = 1, factor = base;
  for (uint64_t bits = std::abs(exponent); bits != 0; bits /= 2, factor *= factor)
    result *= bits % 2 ? factor : 1;
  return result;
}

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

// Costs are from the vendor's table of peak rates. For the library's functions they roughly count its
// instructions.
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
    MCO_DEFINE(Erfc, kFloats, {39, 3}, MCO_FLOATS(std::erfc(a)))
    MCO_DEFINE(FasterGelu, kFloats, {2, 2}, MCO_FLOATS(Swished(a, 1.702f)))
    MCO_DEFINE(Sin, kFloats, {27, 0}, MCO_FLOATS(std::sin(Reduced(a))))
    MCO_DEFINE(Cos, kFloats, {34, 0}, MCO_FLOATS(std::cos(Reduced(a))))
    MCO_DEFINE(Tan, kFloats, {33, 1}, MCO_FLOATS(std::tan(Reduced(a))))
    MCO_DEFINE(Asin, kFloats, {55, 3}, MCO_FLOATS(std::asin(a)))
    MCO_DEFINE(Acos, kFloats, {57, 3}, MCO_FLOATS(std::acos(a)))
    MCO_DEFINE(Atan, kFloats, {30, 3}, MCO_FLOATS(std::atan(a)))
    MCO_DEFINE(Sinh, kFloats, {5, 2}, MCO_FLOATS(std::sinh(a)))
    MCO_DEFINE(Cosh, kFloats, {4, 2}, MCO_FLOATS(std::cosh(a)))
    MCO_DEFINE(Asinh, kFloats, {8, 2}, MCO_FLOATS(std::asinh(a)))
    MCO_DEFINE(Acosh, kFloats, {5, 3}, MCO_FLOATS(std::acosh(a)))
    MCO_DEFINE(Atanh, kFloats, {5, 2}, MCO_FLOATS(std::atanh(a)))
    MCO_DEFINE(Lgamma, kFloats, {51, 10}, MCO_FLOATS(std::lgamma(a)))
    MCO_DEFINE(Log, kFloats, kSlow, MCO_FLOATS(std::log(a)))
    MCO_DEFINE(Log2, kFloats, {1, 1}, MCO_FLOATS(std::log2(a)))
    MCO_DEFINE(Log10, kFloats, {1, 1}, MCO_FLOATS(std::log10(a)))
    MCO_DEFINE(TaylorExp, kFloats, {20, 1}, MCO_FLOATS(std::exp(a)))
    MCO_DEFINE(Sign, kFloats, {8, 0}, MCO_FLOATS((a > 0) - (a < 0)))
    MCO_DEFINE(Floor, kFloats, kFast, MCO_FLOATS(std::floor(a)))
    MCO_DEFINE(Ceil, kFloats, kFast, MCO_FLOATS(std::ceil(a)))
    MCO_DEFINE(Round, kFloats, kFast, MCO_FLOATS(std::nearbyint(a)))
    MCO_DEFINE(Trunc, kFloats, kFast, MCO_FLOATS(std::trunc(a)))
    MCO_DEFINE(Frac, kFloats, {2, 0}, MCO_FLOATS(a - std::trunc(a)))
    MCO_DEFINE(Fmod, kFloats, {3, 1}, MCO_FLOATS(std::fmod(a, b)))
    MCO_DEFINE(Xor, kHalfwords, {4, 0}, MCO_INTEGERS(a ^ b))
    MCO_DEFINE(GeGLU, kFloats, {5, 2}, MCO_FLOATS(a * TanhGelu(b)))
    MCO_DEFINE(ReGlu, kAllFloats, {2, 0}, MCO_FLOATS(a * Rectified(b)))
    MCO_DEFINE(Power, kFloatsOrInt32, {20, 2}, MCO_LOOP(float, std::pow(a, b)),
               MCO_LOOP(int64_t, Raised(a, b)))

    // In these `d` is the scalar.
    MCO_DEFINE(PowerByScalar, kFloatsOrInt32, {20, 2}, MCO_LOOP(float, std::pow(a, d)),
               MCO_LOOP(int64_t, Raised(a, d)))
    MCO_DEFINE(PowerOfScalar, kFloatsOrInt32, {20, 2}, MCO_LOOP(float, std::pow(d, a)),
               MCO_LOOP(int64_t, Raised(d, a)))
    MCO_DEFINE(ClampMax, kFloats, {2, 0}, MCO_FLOATS(Smaller(a, d)))
    MCO_DEFINE(ClampMin, kFloats, {2, 0}, MCO_FLOATS(Larger(a, d)))
    MCO_DEFINE(Swish, kFloats, {2, 2}, MCO_FLOATS(Swished(a, d)))
    MCO_DEFINE(SwiGLU, kFloats, {3, 2}, MCO_FLOATS(a * Swished(b, d)))
  }
  __builtin_unreachable();
}

}  // namespace mco::emulator
