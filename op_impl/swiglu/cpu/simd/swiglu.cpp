#include "op_impl/swiglu/cpu/swiglu.h"

#include "op_impl/common/cpu/simd/output.h"
#include "op_impl/swiglu/cpu/simd/activations.h"

namespace mco {
namespace {

// Each function below computes consecutive elements. With kAlternating, gate and up take turns
// in the first of their two pointers, and so do their gradients.
//
// This one calls body(offset, lanes, gate, up) over a piece. One loop would be a chain too long for the
// processor to overlap with the next; two short ones are faster.
template <bool kAlternating, class Act, class T, class Body>
MCO_INLINE void ForGateAndUp(Act act, const T* gate, const T* up, int64_t offset, int64_t count, Body body) {
  Gate gates[kPieceBytes / sizeof(T) / kLanes];
  Gate* next = gates;
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    *next++ = Open(act, kAlternating ? LoadPairs(gate + 2 * (offset + i), lanes).first
                                     : LoadNext(gate + offset + i, lanes));
  });
  next = gates;
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    body(i, lanes, *next++,
         kAlternating ? LoadPairs(gate + 2 * (offset + i), lanes).second : LoadNext(up + offset + i, lanes));
  });
}

template <bool kAlternating, class T, class Act>
void Forward(Act act, const T* gate, const T* up, T* y, int64_t total, bool stream) {
  Output output(stream);
  ForPieces<T>(total, [&](int64_t offset, int64_t count) MCO_LAMBDA {
    T* to = output.Open(y + offset, count);
    ForGateAndUp<kAlternating>(act, gate, up, offset, count,
                               [&](int64_t i, auto lanes, Gate g, Vec u)
                                   MCO_LAMBDA { Store(to + i, Gated(act, g, u), lanes); });
    output.Close();
  });
}

template <bool kAlternating, class T, class Act>
void Backward(Act act, const T* dy, const T* gate, const T* up, T* dgate, T* dup, int64_t total,
              bool stream) {
  constexpr int64_t kSpan = kAlternating ? 2 : 1;
  Output gate_output(stream), up_output(stream && !kAlternating);
  ForPieces<T>(total, [&](int64_t offset, int64_t count) MCO_LAMBDA {
    T* to_gate = gate_output.Open(dgate + kSpan * offset, kSpan * count);
    T* to_up = kAlternating ? nullptr : up_output.Open(dup + offset, count);
    ForGateAndUp<kAlternating>(
        act, gate, up, offset, count, [&](int64_t i, auto lanes, Gate g, Vec u) MCO_LAMBDA {
          const VecPair grads = GatedGradient(act, LoadNext(dy + offset + i, lanes), g, u);
          if (kAlternating) return StorePairs(to_gate + 2 * i, grads, lanes);
          Store(to_gate + i, grads.first, lanes);
          Store(to_up + i, grads.second, lanes);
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
    if (dy == nullptr) {
      Forward<kAlternating>(act, in0 + gate, in1 + up, out0 + at, count, args.stream);
    } else {
      Backward<kAlternating>(act, dy + at, in0 + gate, in1 + up, out0 + gate, out1 + up, count, args.stream);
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
