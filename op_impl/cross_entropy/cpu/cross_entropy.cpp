#include "op_impl/cross_entropy/cpu/cross_entropy.h"

#include "op_impl/common/cpu/parallel.h"
#include "op_impl/cross_entropy/labels.h"

namespace mco {
namespace {

// The logits are input `first` of the launch, and the labels the next.
struct Tokens {
  Tokens(const Launch& launch, size_t first)
      : labels(launch, first + 1),
        base{LossOptions(launch.attrs), ElementOf(launch.dtypes[first]), launch.inputs[first],
             launch.shapes[first].back(), 0},
        row_bytes(base.vocabulary * ElementBytes(launch.dtypes[first])) {}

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

void Run(const Launch& launch) {
  const Tokens tokens(launch, 0);
  const auto output = [&](size_t index) { return static_cast<float*>(launch.outputs[index]); };
  tokens.labels.WarnIfOutside("cross_entropy", tokens.base.vocabulary, tokens.base.options.ignore_index);
  ParallelRanges(tokens.labels.count(), tokens.row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const TokenLoss result = CrossEntropyRow<isa>(tokens[row]);
      output(0)[row] = result.loss;
      output(1)[row] = result.softmax.peak;
      output(2)[row] = result.softmax.total;
    }
  });
}

void RunGrad(const Launch& launch) {
  constexpr int64_t kShortestStreamedRow = 4096;  // bytes; each streamed row ends in a fence
  const Tokens tokens(launch, 1);
  const auto input = [&](size_t index) { return static_cast<const float*>(launch.inputs[index]); };
  const int64_t rows = tokens.labels.count(), row_bytes = tokens.row_bytes;
  const bool stream = 2 * rows * row_bytes >= kStreamingBytes && row_bytes >= kShortestStreamedRow;
  ParallelRanges(rows, 2 * row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      CrossEntropyGradRow<isa>(tokens[row], {input(3)[row], input(4)[row]}, input(0)[row],
                               static_cast<char*>(launch.outputs[0]) + row * row_bytes, stream);
    }
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(CrossEntropy, 3, mco::Run)
MCO_OPERATOR(CrossEntropyGrad, 1, mco::RunGrad)
