// A launch's labels, and what the cpu and emulator backends say of one outside the vocabulary.
#pragma once

#include "op_impl/common/aot/operator.h"
#include "tiling/softmax_options.h"

namespace mco {

class Labels {
 public:
  Labels(const Launch& launch, size_t input)
      : data_(launch.inputs[input]),
        count_(ElementCount(launch.shapes[input])),
        wide_(launch.dtypes[input] == "int64") {}

  int64_t count() const { return count_; }

  int64_t operator[](int64_t token) const {
    return wide_ ? static_cast<const int64_t*>(data_)[token] : static_cast<const int32_t*>(data_)[token];
  }

  void WarnIfOutside(const SoftmaxOptions& options, int64_t width) const {
    static Warning warning;
    const int64_t vocabulary = options.Vocabulary(width), ignore_index = options.ignore_index;
    const char* caller = options.FindsEntropy() ? "log_probs" : "cross_entropy";
    if (data_ == nullptr) return;  // in a trace
    for (int64_t token = 0; token < count_; ++token) {
      const int64_t label = (*this)[token];
      if (label == ignore_index || (label >= 0 && label < vocabulary)) continue;
      return warning.Print(std::string(caller) + ": label " + std::to_string(label) +
                           " is outside the vocabulary, which has V = " + Text(vocabulary) +
                           " entries, and is not ignore_index, " + std::to_string(ignore_index) +
                           ". Such tokens come out as NaN.");
    }
  }

 private:
  const void* data_;
  int64_t count_;
  bool wide_;
};

}  // namespace mco
