// What the forward and backward kernels do with a token's label and logits.
#pragma once

#include "cross_entropy_tiling.h"
#include "row_math.h"

namespace mco {

class TokenLabels {
 public:
  __aicore__ inline TokenLabels(GM_ADDR labels, const CrossEntropyTiling& tiling)
      : t_(tiling), labels32_(TensorAt<int32_t>(labels)), labels64_(TensorAt<int64_t>(labels)) {}

  __aicore__ inline bool Counts(int64_t row) {
    const int64_t label = Of(row);
    return label != t_.ignore_index && label >= 0 && label < t_.vocabulary;
  }

  // How many of the tile's tokens count.
  __aicore__ inline uint32_t Counted(const RowTile& tile) {
    uint32_t counted = 0;
    for (uint32_t i = 0; i < tile.rows.count; ++i) counted += Counts(tile.row + i);
    return counted;
  }

  // The loss and the gradients of a token that does not count.
  __aicore__ inline float Fill(int64_t row) { return Of(row) == t_.ignore_index ? 0.0f : t_.nan; }

  // Calls visitor.AtLabel(row, place in the plane) for each label in the tile, while the vector pipe waits.
  template <class Visitor>
  __aicore__ inline void ForLabelsIn(const RowTile& tile, const Visitor& visitor) {
    bool any = false;
    for (uint32_t i = 0; i < tile.rows.count; ++i) {
      const int64_t label = Of(tile.row + i), first = t_.start + tile.column;
      if (label < first || label >= first + tile.rows.length) continue;
      if (!any) Synchronise<AscendC::HardEvent::V_S>();
      any = true;
      visitor.AtLabel(i, i * tile.rows.ub_pitch + static_cast<uint32_t>(label - first));
    }
    if (any) Synchronise<AscendC::HardEvent::S_V>();
  }

 private:
  __aicore__ inline int64_t Of(int64_t row) {
    return t_.label_bytes == sizeof(int64_t) ? labels64_.GetValue(row) : labels32_.GetValue(row);
  }

  const CrossEntropyTiling& t_;
  GlobalTensor<int32_t> labels32_;
  GlobalTensor<int64_t> labels64_;
};

// z = c tanh(z / c), as c - 2c / (1 + exp(2z / c)), which is right where exp overflows too.
__aicore__ inline void SoftCap(const LocalTensor<float>& z, const LocalTensor<float>& work, uint32_t count,
                               const CrossEntropyTiling& t) {
  AscendC::Muls(z, z, 2 * t.inverse_softcap, count);
  AscendC::Exp(z, z, count);
  AscendC::Adds(z, z, 1.0f, count);
  AscendC::Duplicate(work, -2 * t.softcap, count);
  AscendC::Div(z, work, z, count);
  AscendC::Adds(z, z, t.softcap, count);
}

}  // namespace mco
