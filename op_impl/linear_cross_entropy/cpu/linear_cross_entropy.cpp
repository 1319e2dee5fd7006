// linear_cross_entropy and log_probs.
//
// The tokens that count are taken a chunk at a time. A chunk's logits become their own gradient in place,
// and go into dx and dweight before the next chunk overwrites them.
#include <cstring>
#include <numeric>

#include "op_impl/common/cpu/gemm.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "op_impl/common/cpu/subnormals.h"
#include "op_impl/cross_entropy/cpu/cross_entropy.h"
#include "op_impl/cross_entropy/labels.h"
#include "tiling/linear_cross_entropy_shape.h"
#include "tiling/log_probs_shape.h"
#include "tiling/plan.h"

namespace mco {
namespace {

// Each chunk reads the weight twice and its gradient once, which takes this many tokens to pay for.
constexpr int64_t kLeastChunk = 96, kMostLogits = 32 << 20;

// Any of these may be null. Without `dloss`, each token's is `share`.
struct Wanted {
  float* losses;
  const float* dloss;
  float* dx;
  float* dweight;
  float share = 1;
  float* entropies = nullptr;
  const float* dentropy = nullptr;
};

class LinearLoss {
 public:
  // x, weight and labels start at input `first`.
  LinearLoss(const Launch& launch, size_t first, const SoftmaxOptions& options, const Wanted& wanted)
      : options_(options),
        labels_(launch, first + 2),
        vocabulary_(launch.shapes[first + 1][0]),
        hidden_(launch.shapes[first + 1][1]),
        row_bytes_(hidden_ * ElementBytes(launch.dtypes[first])),
        stride_(WholeCacheLines(vocabulary_) | kCacheLineFloats),  // so that rows share no cache sets
        x_{launch.inputs[first], ElementOf(launch.dtypes[first]), hidden_, false},
        weight_{launch.inputs[first + 1], ElementOf(launch.dtypes[first + 1]), hidden_, false},
        wanted_(wanted) {}

  void Run() const {
    const FlushSubnormals flush;
    labels_.WarnIfOutside(options_, vocabulary_);
    std::vector<int64_t> tokens;
    for (int64_t token = 0; token < labels_.count(); ++token) {
      if (labels_[token] != options_.ignore_index) {
        tokens.push_back(token);
        continue;
      }
      if (wanted_.losses) wanted_.losses[token] = 0;
      if (wanted_.entropies) wanted_.entropies[token] = 0;
      if (wanted_.dx) std::fill_n(wanted_.dx + token * hidden_, hidden_, 0.0f);
    }
    const int64_t count = tokens.size();
    if (count == 0 && wanted_.dweight) std::fill_n(wanted_.dweight, vocabulary_ * hidden_, 0.0f);
    if (count == 0) return;

    const int64_t most =
        Clamp(RoundDown(kMostLogits / stride_, gemm::kColumnStep), kLeastChunk, gemm::kBlockColumns);
    const int64_t chunk = std::min(count, RoundUp(DivideUp(count, DivideUp(count, most)), gemm::kColumnStep));
    const Scratch logits(chunk * stride_), x(chunk * hidden_), dx(chunk * hidden_);
    for (int64_t done = 0; done < count; done += chunk) {
      RunChunk(&tokens[done], std::min(chunk, count - done), done == 0, x.data(), logits.data(), dx.data());
    }
  }

 private:
  void RunChunk(const int64_t* tokens, int64_t count, bool is_first, void* rows, float* logits,
                float* dx) const {
    for (int64_t i = 0; i < count && row_bytes_ > 0; ++i) {
      std::memcpy(static_cast<char*>(rows) + i * row_bytes_,
                  static_cast<const char*>(x_.data) + tokens[i] * row_bytes_, row_bytes_);
    }
    const Matrix x{rows, x_.element, hidden_, false}, dlogits{logits, Element::kFloat, stride_, false};
    Gemm({vocabulary_, count, hidden_, {weight_}, x.Transposed()},
         StoreTo({logits, Element::kFloat, stride_, true}));

    ParallelRanges(count, 2 * stride_ * sizeof(float), 1, [&](auto isa, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* row = logits + i * stride_;
        const Token token{options_, Element::kFloat, row, vocabulary_, labels_[tokens[i]]};
        const Softmax softmax = SoftmaxRow<isa>(token);
        if (wanted_.losses) wanted_.losses[tokens[i]] = softmax.loss;
        if (wanted_.entropies) wanted_.entropies[tokens[i]] = softmax.entropy;
        const TokenGradient given{wanted_.dloss ? wanted_.dloss[tokens[i]] : wanted_.share,
                                  wanted_.dentropy ? wanted_.dentropy[tokens[i]] : 0};
        if (wanted_.dx) GradientRow<isa>(token, softmax, given, row, false);
      }
    });

    if (wanted_.dx) {
      Gemm({count, hidden_, vocabulary_, {dlogits}, weight_}, StoreTo({dx, Element::kFloat, hidden_, false}));
      for (int64_t i = 0; i < count; ++i)
        std::copy_n(dx + i * hidden_, hidden_, wanted_.dx + tokens[i] * hidden_);
    }
    if (wanted_.dweight) {
      Gemm({vocabulary_, hidden_, count, {dlogits.Transposed()}, x},
           is_first ? StoreTo({wanted_.dweight, Element::kFloat, hidden_, false})
                    : AddTo(wanted_.dweight, hidden_));
    }
  }

  const SoftmaxOptions options_;
  const Labels labels_;
  const int64_t vocabulary_, hidden_, row_bytes_, stride_;
  const Matrix x_, weight_;
  const Wanted wanted_;
};

float* Output(const Launch& launch, size_t index) { return static_cast<float*>(launch.outputs[index]); }

// Null if the weight is frozen.
float* WeightGradient(const Launch& launch, size_t index) {
  if (!launch.attrs.Flag("frozen")) return Output(launch, index);
  *Output(launch, index) = 0;
  return nullptr;
}

void Forward(const Launch& launch) {
  LinearLoss(launch, 0, LossOptions(launch.attrs), {Output(launch, 0), nullptr, nullptr, nullptr}).Run();
}

void Backward(const Launch& launch) {
  const float* dloss = static_cast<const float*>(launch.inputs[0]);
  LinearLoss(launch, 1, LossOptions(launch.attrs),
             {nullptr, dloss, Output(launch, 0), WeightGradient(launch, 1)})
      .Run();
}

void Sum(const Launch& launch) {
  const Labels labels(launch, 2);
  const int64_t ignored = launch.attrs.Int("ignore_index");
  int64_t counted = 0;
  for (int64_t token = 0; token < labels.count(); ++token) counted += labels[token] != ignored;
  const double share = launch.attrs.Flag("mean") && counted > 0 ? 1.0 / counted : 1;

  std::vector<float> losses(labels.count());
  LinearLoss(launch, 0, LossOptions(launch.attrs),
             {losses.data(), nullptr, Output(launch, 1), WeightGradient(launch, 2), float(share)})
      .Run();
  *Output(launch, 0) = static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0) * share);
}

// A log-probability is minus the loss. Subtracting from 0 gives an ignored token 0, not -0.
void Negate(const float* from, int64_t count, float* to) {
  std::transform(from, from + count, to, [](float value) { return 0 - value; });
}

void LogProbs(const Launch& launch) {
  Wanted wanted{Output(launch, 0), nullptr, nullptr, nullptr};
  wanted.entropies = Output(launch, 1);
  LinearLoss(launch, 0, LogProbsOptions(launch.attrs), wanted).Run();
  Negate(wanted.losses, ElementCount(launch.output_shapes[0]), wanted.losses);
}

void LogProbsBackward(const Launch& launch) {
  std::vector<float> dloss(ElementCount(launch.shapes[0]));
  Negate(static_cast<const float*>(launch.inputs[0]), dloss.size(), dloss.data());
  Wanted wanted{nullptr, dloss.data(), Output(launch, 0), WeightGradient(launch, 1)};
  wanted.dentropy = static_cast<const float*>(launch.inputs[1]);
  LinearLoss(launch, 2, LogProbsOptions(launch.attrs), wanted).Run();
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(LinearCrossEntropy, 1, mco::Forward)
MCO_OPERATOR(LinearCrossEntropyGrad, 2, mco::Backward)
MCO_OPERATOR(LinearCrossEntropySum, 3, mco::Sum)
MCO_OPERATOR(LogProbs, 2, mco::LogProbs)
MCO_OPERATOR(LogProbsGrad, 2, mco::LogProbsBackward)
