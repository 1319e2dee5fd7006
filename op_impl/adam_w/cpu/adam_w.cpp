#include "op_impl/adam_w/cpu/adam_w.h"

#include <cmath>
#include <numeric>

#include "op_impl/adam_w/stored.h"
#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/subnormals.h"
#include "tiling/adam_w_shape.h"

namespace mco {
namespace {

// A list's tensors in pieces that depend on their lengths alone, so that a sum over the pieces is the same
// with any number of threads.
class Pieces {
 public:
  struct Piece {
    int64_t index, member, begin, end;
  };

  Pieces(const Shape* shapes, int64_t count) {
    constexpr int64_t kElements = 16 * kPageElements;
    for (int64_t member = 0; member < count; ++member) {
      const int64_t length = ElementCount(shapes[member]);
      for (int64_t begin = 0; begin < length; begin += kElements)
        pieces_.push_back({size(), member, begin, std::min(length, begin + kElements)});
      elements_ += length;
    }
  }

  int64_t size() const { return pieces_.size(); }

  // Calls body(isa, piece) for each, in parallel. `bytes` is the traffic for each element.
  template <class Body>
  void Visit(int64_t bytes, Body body) const {
    const FlushSubnormals flush;  // moments decay into them wherever the gradient stays 0
    ParallelRanges(size(), bytes * elements_ / std::max<int64_t>(size(), 1), 1,
                   [&](auto isa, int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) body(isa, pieces_[i]);
                   });
  }

 private:
  std::vector<Piece> pieces_;
  int64_t elements_ = 0;
};

void SumSquares(const Launch& launch) {
  const Pieces pieces(launch.shapes.data(), launch.shapes.size());
  const Element element = ElementOf(launch.dtypes[0]);
  std::vector<double> sums(pieces.size());
  pieces.Visit(ElementBytes(launch.dtypes[0]), [&](auto isa, const Pieces::Piece& piece) {
    sums[piece.index] = SumOfSquaresRange<isa>(element, launch.inputs[piece.member], piece.begin, piece.end);
  });
  *static_cast<float*>(launch.outputs[0]) = std::accumulate(sums.begin(), sums.end(), 0.0);
}

// 1 - beta^steps, where gain = 1 - beta.
double BiasCorrection(double gain, double steps) { return -std::expm1(steps * std::log1p(-gain)); }

void Step(const Launch& launch) {
  const auto scalar = [&](AdamWScalar input) -> double {
    return *static_cast<const float*>(launch.inputs[input]);
  };
  const double norm = std::sqrt(scalar(kSquares));
  *static_cast<float*>(launch.outputs[0]) = norm;
  if (!std::isfinite(norm)) return;
  int32_t& steps_taken = *static_cast<int32_t*>(launch.inputs[kStepsTaken]);
  const int32_t step = steps_taken + 1;
  if (launch.attrs.Flag("advance")) steps_taken = step;

  const AdamWOptions options(launch.attrs);
  const int64_t count = launch.attrs.Int("count");
  AdamWArgs args{};
  args.element = ElementOf(launch.dtypes[IndexOf(kWeights, count)]);
  args.gradient_element = ElementOf(launch.dtypes[IndexOf(kGradients, count)]);
  args.clip = options.max_norm > 0 ? std::min(1.0, options.max_norm / (norm + kClipEps)) : 1;
  args.gain1 = options.gain1;
  args.gain2 = options.gain2;
  args.shrink = scalar(kRate) * scalar(kDecay);
  args.stride = scalar(kRate) / BiasCorrection(options.gain1, step);
  args.root_correction = 1 / std::sqrt(BiasCorrection(options.gain2, step));
  args.eps = options.eps;

  const bool masters = HasMasters(launch.shapes.size(), count);
  const Pieces pieces(&launch.shapes[IndexOf(kWeights, count)], count);
  pieces.Visit(7 * sizeof(float), [&](auto isa, const Pieces::Piece& piece) {
    const auto of = [&](AdamWList list) { return launch.inputs[IndexOf(list, count, piece.member)]; };
    const AdamWTensors tensors{of(kWeights), of(kGradients), static_cast<float*>(of(kMoment1)),
                               static_cast<float*>(of(kMoment2)),
                               masters ? static_cast<float*>(of(kMasters)) : nullptr};
    AdamWRange<isa>(args, tensors, piece.begin, piece.end);
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(SumOfSquares, 1, mco::SumSquares)
MCO_OPERATOR(ApplyAdamW, 1, mco::Step)
MCO_OPERATOR(ApplyMixedAdamW, 1, mco::Step)
