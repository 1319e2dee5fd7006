#include "op_impl/attention/cpu/attention.h"

#include <cmath>
#include <cstring>

#include "op_impl/attention/cpu/mask.h"
#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "op_impl/common/cpu/subnormals.h"
#include "tiling/attention_shape.h"
#include "tiling/plan.h"

namespace mco::attention {
namespace {

// How the work is cut depends on one sequence's shape alone, and so do the results.
constexpr int64_t kSpanKeys = 2 * kBlockKeys;  // the least that a task takes, when the rows fill one block
constexpr int64_t kTasksPerSequence = 16;

Strides StridesOf(const Shape& shape, const Axes& axes) {
  const auto after = [&](int axis) { return RowCount(Shape(shape.begin() + axis + 1, shape.end())); };
  return {axes.batch < 0 ? 0 : after(axes.batch), after(axes.seq), after(axes.head)};
}

// A launch whose q, k, v and segments start at input `first`. Only the first `most_keys` keys count.
struct Call {
  Call(const Launch& launch, size_t first, int64_t most_keys = INT64_MAX) {
    const Attrs& attrs = launch.attrs;
    const Axes axes = AxesOf(LayoutOf(attrs.Int("order")));
    const Shape &q = launch.shapes[first], &k = launch.shapes[first + 1];
    const int64_t group = q[axes.head] / k[axes.head], width = q.back();
    const int64_t value_width = launch.shapes[first + 2].back();
    key_heads = k[axes.head];
    heads = key_heads * (axes.batch < 0 ? 1 : q[axes.batch]);
    problem = {q[axes.seq] * group,
               Clamp(most_keys, 0, k[axes.seq]),
               group,
               width,
               value_width,
               RoundUp(std::max(width, value_width), 2 * kCacheLineFloats) + kCacheLineFloats,
               StridesOf(q, axes),
               StridesOf(k, axes),
               ElementOf(launch.dtypes[first]),
               attrs.Flag("scaled") ? attrs.Float("scale")
                                    : static_cast<float>(1 / std::sqrt(std::max<int64_t>(width, 1))),
               attrs.Float("softcap"),
               launch.inputs[first],
               launch.inputs[first + 1],
               launch.inputs[first + 2]};
    // A row costs at least a cache line of lanes.
    threads = ThreadsForProducts(2 * heads * RoundUp(problem.rows, kCacheLineFloats) * problem.keys *
                                 (width + value_width));

    const MaskRule rule{q[axes.seq], problem.keys, attrs.Flag("causal"),
                        std::max<int64_t>(attrs.Int("window"), 0)};
    const void* segments = attrs.Flag("segmented") ? launch.inputs[first + 3] : nullptr;
    for (int64_t i = 0; i < (segments ? RowCount(launch.shapes[first + 3]) : 1); ++i) {
      if (launch.dtypes[first + 3] == "int64") {
        masks.emplace_back(rule, static_cast<const int64_t*>(segments) + i * k[axes.seq]);
      } else {
        masks.emplace_back(rule, static_cast<const int32_t*>(segments) + i * k[axes.seq]);
      }
    }
  }

  Head HeadAt(int64_t index) const {
    const Mask& mask = masks[index / key_heads % masks.size()];
    return {index / key_heads, index % key_heads, mask.sights.data(), mask.key_ids.data()};
  }

  Problem problem;
  int64_t key_heads;
  int64_t heads;  // key heads of all sequences
  int threads;
  std::vector<Mask> masks;
};

// Memory for the partial sums of `count` blocks of rows.
class Partials {
 public:
  Partials(const Problem& p, int64_t count)
      : rows_(RoundUp(std::min(p.rows, kBlockRows), 48)),
        floats_(rows_ * (p.pitch + 2)),
        memory_(count * floats_) {
    for (float* at = memory_.data(); count-- > 0; at += floats_)
      all_.push_back({at + 2 * rows_, at, at + rows_});
  }

  const Partial& operator[](int64_t index) const { return all_[index]; }

 private:
  int64_t rows_;  // whole tiles, and whole vectors
  int64_t floats_;
  Scratch memory_;
  std::vector<Partial> all_;
};

// With few rows, as in a step of decoding, the keys are what there is to share between threads.
void AttendBySpans(const Call& call, void* y, float* stats) {
  const Problem& p = call.problem;
  const int64_t span =
      std::max(kSpanKeys, RoundUp(DivideUp(p.keys * call.key_heads, 2 * kTasksPerSequence), kBlockKeys));
  const int64_t spans = std::max<int64_t>(DivideUp(p.keys, span), 1);
  const Partials partials(p, call.heads * spans);
  ParallelTasks(call.heads * spans, call.threads, [&](auto isa, int64_t task) {
    const Scratch scratch(ForwardScratchFloats(p.pitch));
    const int64_t begin = task % spans * span;
    Attend<isa>(p, call.HeadAt(task / spans), 0, begin, begin + span, partials[task], scratch.data());
  });
  ParallelTasks(call.heads, ThreadsForProducts(call.heads * spans * p.rows * p.pitch),
                [&](auto isa, int64_t head) {
                  Finish<isa>(p, call.HeadAt(head), 0, &partials[head * spans], spans, y, stats);
                });
}

void AttendByBlocks(const Call& call, void* y, float* stats) {
  const Problem& p = call.problem;
  const int64_t blocks = DivideUp(p.rows, kBlockRows);
  ParallelTasks(call.heads * blocks, call.threads, [&](auto isa, int64_t task) {
    const Scratch scratch(ForwardScratchFloats(p.pitch));
    const Partials partials(p, 1);
    const Head head = call.HeadAt(task / blocks);
    const int64_t row = (blocks - 1 - task % blocks) * kBlockRows;  // the longest tasks first
    Attend<isa>(p, head, row, 0, p.keys, partials[0], scratch.data());
    Finish<isa>(p, head, row, &partials[0], 1, y, stats);
  });
}

void StoreInCache(const Launch& launch) {
  const Shape& cache = launch.shapes[1];
  const int64_t bytes = cache[2] * cache[3] * ElementBytes(launch.dtypes[1]);
  const int32_t* slot = static_cast<const int32_t*>(launch.inputs[5]);
  for (int64_t token = 0; token < RowCount(launch.shapes[5]) && bytes > 0; ++token, slot += 2) {
    if (slot[0] < 0 || slot[0] >= cache[0] || slot[1] < 0 || slot[1] >= cache[1]) {
      throw std::runtime_error("cached_attention: a slot is outside the cache");
    }
    for (size_t i = 0; i < 2; ++i) {
      std::memcpy(static_cast<char*>(launch.inputs[1 + i]) + (slot[0] * cache[1] + slot[1]) * bytes,
                  static_cast<const char*>(launch.inputs[6 + i]) + token * bytes, bytes);
    }
  }
}

template <bool kCached>
void Forward(const Launch& launch) {
  if (RowCount(launch.shapes[0]) == 0) return;
  if (kCached) StoreInCache(launch);
  const FlushSubnormals flush;
  const Call call(launch, 0, kCached ? *static_cast<const int32_t*>(launch.inputs[4]) : INT64_MAX);
  float* stats = kCached ? nullptr : static_cast<float*>(launch.outputs[1]);
  (call.problem.rows <= kBlockRows ? AttendBySpans : AttendByBlocks)(call, launch.outputs[0], stats);
}

void Backward(const Launch& launch) {
  if (ElementCount(launch.shapes[1]) == 0) {
    for (size_t i = 1; i <= 2; ++i) {
      const int64_t bytes = ElementCount(launch.output_shapes[i]) * ElementBytes(launch.output_dtypes[i]);
      if (bytes > 0) std::memset(launch.outputs[i], 0, bytes);
    }
    return;
  }
  const FlushSubnormals flush;
  const Call call(launch, 1);
  const Problem& p = call.problem;
  const Gradient gradient{launch.inputs[0],  launch.inputs[5],  static_cast<const float*>(launch.inputs[6]),
                          launch.outputs[0], launch.outputs[1], launch.outputs[2]};
  // Each round packs the rows again, which takes several blocks of keys to pay for.
  const int64_t most = std::min(DivideUp(p.rows, kBlockRows), p.keys / kBlockKeys / 4);
  const int64_t parts = Clamp(DivideUp(kTasksPerSequence, call.key_heads), 1, most);
  const int64_t row_floats = RoundUp(p.rows, kBlockRows) * p.pitch,
                key_floats = RoundUp(p.keys, kBlockKeys) * p.pitch;

  // A few heads at a time, which bounds the memory of the sums and keeps them in the cache.
  const int64_t at_once = std::min(call.heads, 2 * int64_t{call.threads});
  const Scratch sums(at_once * (row_floats + 2 * key_floats));
  for (int64_t first = 0; first < call.heads; first += at_once) {
    for (int64_t round = 0; round < parts; ++round) {
      ParallelTasks(std::min(at_once, call.heads - first) * parts, call.threads, [&](auto isa, int64_t task) {
        const Scratch scratch(BackwardScratchFloats(p.pitch));
        float* dq = sums.data() + task / parts * (row_floats + 2 * key_floats);
        const Meeting meeting{parts, task % parts, round, dq, dq + row_floats, dq + row_floats + key_floats};
        Differentiate<isa>(p, call.HeadAt(first + task / parts), gradient, meeting, scratch.data());
      });
    }
  }
}

}  // namespace
}  // namespace mco::attention

MCO_OPERATOR(Attention, 2, mco::attention::Forward<false>)
MCO_OPERATOR(AttentionGrad, 3, mco::attention::Backward)
MCO_OPERATOR(CachedAttention, 1, mco::attention::Forward<true>)
