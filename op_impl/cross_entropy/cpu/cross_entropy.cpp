#include "op_impl/cross_entropy/cpu/cross_entropy.h"

#include "op_impl/common/cpu/parallel.h"
#include "op_impl/cross_entropy/labels.h"
#include "tiling/cross_entropy_shape.h"
#include "tiling/softmax_part_shape.h"

namespace mco {
namespace {

// The logits are input `first` of the launch, and the labels the next.
struct Tokens {
  Tokens(const Launch& launch, size_t first, const SoftmaxOptions& options)
      : labels(launch, first + 1),
        base{options, ElementOf(launch.dtypes[first]), launch.inputs[first], launch.shapes[first].back(), 0},
        row_bytes(base.width * ElementBytes(launch.dtypes[first])) {}

  Token operator[](int64_t row) const {
    Token token = base;
    token.logits = static_cast<const char*>(base.logits) + row * row_bytes;
    token.label = labels[row];
    return token;
  }

  Labels labels;
  Token base;
  int64_t row_bytes;
};

const float* Input(const Launch& launch, size_t index) {
  return static_cast<const float*>(launch.inputs[index]);
}

float* Output(const Launch& launch, size_t index) { return static_cast<float*>(launch.outputs[index]); }

void Loss(const Launch& launch) {
  const Tokens tokens(launch, 0, LossOptions(launch.attrs));
  tokens.labels.WarnIfOutside(tokens.base.options, tokens.base.width);
  ParallelRanges(tokens.labels.count(), tokens.row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Softmax softmax = SoftmaxRow<isa>(tokens[row]);
      Output(launch, 0)[row] = softmax.loss;
      Output(launch, 1)[row] = softmax.peak;
      Output(launch, 2)[row] = softmax.total;
    }
  });
}

void MeasurePart(const Launch& launch) {
  const Tokens tokens(launch, 0, PartOptions(launch.attrs));
  const int64_t rows = tokens.labels.count();
  tokens.labels.WarnIfOutside(tokens.base.options, tokens.base.width);
  ParallelRanges(rows, tokens.row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Part part = MeasureRow<isa>(tokens[row]);
      float* const to = Output(launch, 0) + row;
      to[kPeakRow * rows] = part.peak;
      to[kTotalRow * rows] = part.total;
      to[kLabelRow * rows] = part.at_label;
      to[kExtraRow * rows] = part.extra;
    }
  });
}

void JoinParts(const Launch& launch) {
  const int64_t parts = launch.shapes[0][0] / kPartRows, tokens = ElementCount(launch.output_shapes[0]);
  const bool with_entropy = launch.attrs.Flag("with_entropy");
  const float smoothing = launch.attrs.Float("label_smoothing");
  for (int64_t token = 0; token < tokens; ++token) {
    const auto read = [&](int64_t part, PartRow row) -> double {
      return Input(launch, 0)[(part * kPartRows + row) * tokens + token];
    };
    Part whole{read(0, kPeakRow), 0, 0, 0};
    for (int64_t part = 1; part < parts; ++part) whole.peak = std::max(whole.peak, read(part, kPeakRow));
    for (int64_t part = 0; part < parts; ++part) {
      const double drop = read(part, kPeakRow) - whole.peak, factor = std::exp(drop);
      const double total = read(part, kTotalRow), extra = read(part, kExtraRow);
      whole.total += factor * total;
      whole.at_label += read(part, kLabelRow);
      whole.extra += with_entropy ? factor * (extra + total * drop) : extra;
    }
    const Softmax softmax = Finish(whole, smoothing, with_entropy);
    Output(launch, 0)[token] = softmax.loss;
    Output(launch, 1)[token] = softmax.entropy;
    Output(launch, 2)[token] = softmax.peak;
    Output(launch, 3)[token] = softmax.total;
  }
}

// known(row) gives a token's Softmax and its TokenGradient.
template <class Known>
void WriteGradients(const Launch& launch, const Tokens& tokens, Known known) {
  constexpr int64_t kShortestStreamedRow = 4096;  // bytes; each streamed row ends in a fence
  const int64_t rows = tokens.labels.count(), row_bytes = tokens.row_bytes;
  const bool stream = 2 * rows * row_bytes >= kStreamingBytes && row_bytes >= kShortestStreamedRow;
  ParallelRanges(rows, 2 * row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto [softmax, given] = known(row);
      GradientRow<isa>(tokens[row], softmax, given, static_cast<char*>(launch.outputs[0]) + row * row_bytes,
                       stream);
    }
  });
}

void LossGradient(const Launch& launch) {
  WriteGradients(launch, Tokens(launch, 1, LossOptions(launch.attrs)), [&](int64_t row) {
    const auto at = [&](size_t input) { return Input(launch, input)[row]; };
    return std::pair(Softmax{0, 0, at(3), at(4)}, TokenGradient{at(0), 0});
  });
}

void PartGradient(const Launch& launch) {
  WriteGradients(launch, Tokens(launch, 2, PartOptions(launch.attrs)), [&](int64_t row) {
    const auto at = [&](size_t input) { return Input(launch, input)[row]; };
    return std::pair(Softmax{0, at(4), at(5), at(6)}, TokenGradient{at(0), at(1)});
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(CrossEntropy, 3, mco::Loss)
MCO_OPERATOR(CrossEntropyGrad, 1, mco::LossGradient)
MCO_OPERATOR(SoftmaxPart, 1, mco::MeasurePart)
MCO_OPERATOR(SoftmaxJoin, 4, mco::JoinParts)
MCO_OPERATOR(SoftmaxPartGrad, 1, mco::PartGradient)
