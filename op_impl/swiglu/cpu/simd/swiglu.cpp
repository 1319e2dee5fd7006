#include "op_impl/swiglu/cpu/swiglu.h"

#include "op_impl/common/cpu/simd/output.h"
#include "op_impl/common/cpu/simd/steps.h"
#include "op_impl/swiglu/cpu/simd/gated.h"

namespace mco {
namespace {

// Gate and up, or their gradients, in steps. With kAlternating they take turns in the first of the two
// pointers. A step of bfloat16 then splits into gate and up by itself.
template <bool kAlternating, class T>
struct GateAndUp {
  struct Step {
    VecPair gate, up;
  };

  MCO_INLINE void Request(int64_t at) const {
    PrefetchStep(kAlternating ? gate + 2 * at : gate + at);
    PrefetchStep(kAlternating ? gate + 2 * at + kStep : up + at);
  }

  template <class Lanes>
  MCO_INLINE Step Load(int64_t at, Lanes lanes) const {
    if constexpr (!kAlternating) return {LoadStep(gate + at, lanes), LoadStep(up + at, lanes)};
    const VecPair low = Split(LoadStep(gate + 2 * at, Twice(FirstVector(lanes))));
    const VecPair high = Split(LoadStep(gate + 2 * at + kStep, Twice(SecondVector(lanes))));
    return {{low.first, high.first}, {low.second, high.second}};
  }

  template <class Lanes>
  MCO_INLINE void Store(int64_t at, Step v, Lanes lanes) const {
    if constexpr (kAlternating) {
      StoreStep(gate + 2 * at, Join(v.gate.first, v.up.first), Twice(FirstVector(lanes)), false);
      StoreStep(gate + 2 * at + kStep, Join(v.gate.second, v.up.second), Twice(SecondVector(lanes)), false);
    } else {
      StoreStep(gate + at, v.gate, lanes, false);
      StoreStep(up + at, v.up, lanes, false);
    }
  }

  // Between the order of these lanes and that of y's.
  static MCO_INLINE VecPair AsY(VecPair v) { return kAlternating ? Arrange<Element>(v) : v; }
  static MCO_INLINE VecPair FromY(VecPair v) { return kAlternating ? Restore<Element>(v) : v; }

  T* gate;
  T* up;

 private:
  using Element = std::remove_const_t<T>;
  static constexpr bool kSplitsItself = std::is_same_v<Element, BFloat>;

  static MCO_INLINE VecPair Split(VecPair v) { return kSplitsItself ? v : Unzip(v.first, v.second); }
  static MCO_INLINE VecPair Join(Vec a, Vec b) { return kSplitsItself ? VecPair{a, b} : Zip(a, b); }
  static MCO_INLINE Whole Twice(Whole lanes) { return lanes; }
  static MCO_INLINE Tail Twice(Tail tail) { return {2 * tail.count}; }
};

template <class Body>
MCO_INLINE void ForEachStep(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) body(i, Whole{});
  if (i < count) body(i, Tail{count - i});
}

// Calls body(offset, lanes, step, opened) over a piece. One loop would be a chain too long for the
// processor to overlap with the next; two short ones are faster.
template <bool kGradient, bool kAlternating, class Act, class T, class Body>
MCO_INLINE void ForGateAndUp(Act act, GateAndUp<kAlternating, const T> x, int64_t offset, int64_t count,
                             Body body) {
  VecPair opened[kPieceBytes / sizeof(T) / kStep];
  VecPair* next = opened;
  ForEachStep(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    x.Request(offset + i);
    const VecPair gate = x.Load(offset + i, lanes).gate;
    *next++ = {Open<T, kGradient>(act, gate.first), Open<T, kGradient>(act, gate.second)};
  });
  next = opened;
  ForEachStep(count,
              [&](int64_t i, auto lanes) MCO_LAMBDA { body(i, lanes, x.Load(offset + i, lanes), *next++); });
}

template <bool kAlternating, class T, class Act>
void Forward(Act act, GateAndUp<kAlternating, const T> x, T* y, int64_t total, bool stream) {
  Output output(stream);
  ForPieces<T>(total, [&](int64_t offset, int64_t count) MCO_LAMBDA {
    T* to = output.Open(y + offset, count);
    ForGateAndUp<false>(act, x, offset, count, [&](int64_t i, auto lanes, auto v, VecPair opened) MCO_LAMBDA {
      const VecPair result{Gated<T>(act, v.gate.first, opened.first, v.up.first),
                           Gated<T>(act, v.gate.second, opened.second, v.up.second)};
      StoreStep(to + i, x.AsY(result), lanes, false);
    });
    output.Close();
  });
}

template <bool kAlternating, class T, class Act>
void Backward(Act act, const T* dy, GateAndUp<kAlternating, const T> x, T* dgate, T* dup, int64_t total,
              bool stream) {
  constexpr int64_t kSpan = kAlternating ? 2 : 1;
  Output gate_output(stream), up_output(stream && !kAlternating);
  ForPieces<T>(total, [&](int64_t offset, int64_t count) MCO_LAMBDA {
    const GateAndUp<kAlternating, T> dx{gate_output.Open(dgate + kSpan * offset, kSpan * count),
                                        kAlternating ? nullptr : up_output.Open(dup + offset, count)};
    ForGateAndUp<true>(act, x, offset, count, [&](int64_t i, auto lanes, auto v, VecPair opened) MCO_LAMBDA {
      PrefetchStep(dy + offset + i);
      const VecPair d = x.FromY(LoadStep(dy + offset + i, lanes));
      const VecPair a = GatedGradient<T>(act, d.first, v.gate.first, opened.first, v.up.first);
      const VecPair b = GatedGradient<T>(act, d.second, v.gate.second, opened.second, v.up.second);
      dx.Store(i, {{a.first, b.first}, {a.second, b.second}}, lanes);
    });
    gate_output.Close();
    up_output.Close();
  });
}

template <bool kAlternating, class T, class Act>
void Range(Act act, const SwigluArgs& args, int64_t begin, int64_t end) {
  const T *in0 = static_cast<const T*>(args.in[0]), *in1 = static_cast<const T*>(args.in[1]);
  const T* dy = static_cast<const T*>(args.dy);
  T *out0 = static_cast<T*>(args.out[0]), *out1 = static_cast<T*>(args.out[1]);
  const int64_t width = args.problem.width, up_offset = args.problem.form == SwigluForm::kHalves ? width : 0;

  // One run for each row that the range touches.
  for (int64_t at = begin, count; at < end; at += count) {
    const int64_t row = at / width, gate = kAlternating ? 2 * at : at + row * width, up = gate + up_offset;
    count = Least(end, (row + 1) * width) - at;
    const GateAndUp<kAlternating, const T> x{in0 + gate, in1 + up};
    if (dy == nullptr) {
      Forward(act, x, out0 + at, count, args.stream);
    } else {
      Backward(act, dy + at, x, out0 + gate, out1 + up, count, args.stream);
    }
  }
}

}  // namespace

template <>
void SwigluRange<kIsa>(const SwigluArgs& args, int64_t begin, int64_t end) {
  WithElement(args.element, [&](auto element) {
    using T = decltype(element);
    const bool alternating = args.problem.form == SwigluForm::kInterleaved;
    const auto in_any_form = [&](auto act) {
      alternating ? Range<true, T>(act, args, begin, end) : Range<false, T>(act, args, begin, end);
    };
    switch (args.activation) {
      case Activation::kSilu:
        return in_any_form(SiluGate{});
      case Activation::kClamped:
        return in_any_form(ClampedGate{args.clamping});
      case Activation::kGelu:
        return Range<false, T>(GeluGate{}, args, begin, end);
    }
  });
}

}  // namespace mco
