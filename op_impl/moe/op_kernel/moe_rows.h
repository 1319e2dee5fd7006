// What the router's four kernels share: their tiles, the scores of a tile, and the gradient through them.
#pragma once

#include "moe_tiling.h"
#include "pairs.h"
#include "row_math.h"

namespace mco {

// Some tokens of one sequence.
struct MoeRun {
  __aicore__ inline MoeRun(const MoeTiling& t, int64_t index)
      : part(index / t.sequences),
        column(index % t.sequences * t.experts.length),
        first(part * t.part_tokens),
        end(Lesser(first + t.part_tokens, t.tokens)) {}

  int64_t part;
  int64_t column;  // of the sequence's first expert
  int64_t first;
  int64_t end;
};

template <class T>
class MoeRows {
 protected:
  __aicore__ inline MoeRows(AscendC::TPipe& pipe, GM_ADDR logits, const MoeTiling& tiling)
      : t_(tiling),
        logits_(TensorAt<T>(logits)),
        scores_(ReserveFloats(pipe, t_.experts.floats)),
        work_(ReserveFloats(pipe, t_.experts.floats)),
        spare_(ReserveFloats(pipe, t_.experts.floats)),
        queues_(pipe, t_.buffers),
        bits_(As<uint8_t>(ReserveFloats(pipe, AlignUp(t_.experts.floats / 32, kBlockFloats)))),
        per_row_(ReserveFloats(pipe, t_.lanes)),
        total_(ReserveFloats(pipe, t_.lanes)),
        blocks_(ReserveFloats(pipe, kBlockFloats * t_.lanes)) {}

  __aicore__ inline int64_t Runs() const { return t_.parts * t_.sequences; }
  __aicore__ inline int64_t Width() const { return t_.sequences * t_.experts.length; }

  __aicore__ inline RowTile TileAt(const MoeRun& run, int64_t token) const {
    const uint32_t height = static_cast<uint32_t>(Lesser<int64_t>(t_.tile_rows, run.end - token));
    return RowTile(token, run.column, height, t_.experts.length, Width());
  }

  // The same tokens' weights, or experts.
  __aicore__ inline RowTile ChosenOf(const RowTile& tile) const {
    return RowTile(tile.row, 0, tile.rows.count, t_.chosen.length, t_.chosen.length);
  }

  __aicore__ inline Spread Each(const LocalTensor<float>& values, const Rows& rows) {
    return PerRow(blocks_, values, rows.count);
  }

  // Sets bits_ where `plane` compares so with `value`.
  __aicore__ inline void Mark(const LocalTensor<float>& plane, AscendC::CMPMODE mode, float value,
                              uint32_t count) {
    AscendC::CompareScalar(bits_, plane, value, mode, AlignUp(count, kRepeatFloats));
  }

  // to = `from` where bits_ are set, and `other` elsewhere.
  __aicore__ inline void Keep(const LocalTensor<float>& to, const LocalTensor<float>& from, float other,
                              uint32_t count) {
    AscendC::Select(to, bits_, from, other, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
  }

  // plane[row][column] = -column, so that the largest is the lowest index.
  __aicore__ inline void NumberColumns(const LocalTensor<float>& plane, uint32_t pitch) {
    AscendC::CreateVecIndex(plane, 0.0f, pitch);
    AscendC::Muls(plane, plane, -1.0f, pitch);
    for (uint32_t done = 1; done < t_.tile_rows; done *= 2)
      Copy(plane[done * pitch], plane, Lesser(done, t_.tile_rows - done) * pitch);
  }

  // Turns each element's column in `source`, as a float, into its offset for Gather. Overwrites per_row_.
  __aicore__ inline void MakeOffsets(const LocalTensor<float>& plane, uint32_t height, uint32_t pitch,
                                     const MoePlane& source) {
    const Rows rows{height, pitch, pitch, pitch};
    AscendC::CreateVecIndex(per_row_, 0.0f, t_.lanes);
    AscendC::Muls(per_row_, per_row_, static_cast<float>(static_cast<int32_t>(source.pitch)), t_.lanes);
    Combine<Op::kAdd>(plane, plane, Each(per_row_, rows), rows);
    AscendC::Cast(As<int32_t>(plane), plane, AscendC::RoundMode::CAST_FLOOR, height * pitch);
    AscendC::Muls(As<int32_t>(plane), As<int32_t>(plane), static_cast<int32_t>(sizeof(float)),
                  height * pitch);
  }

  // The compiler may not see Gather's source, hence the barriers.
  __aicore__ inline void LookUp(const LocalTensor<float>& to, const LocalTensor<float>& from,
                                const LocalTensor<float>& offsets, uint32_t column, uint32_t count) {
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::Gather(to, from, As<uint32_t>(offsets), column * static_cast<uint32_t>(sizeof(float)), count);
    AscendC::PipeBarrier<PIPE_V>();
  }

  // total_ = each row's sum + kMoeEps. Overwrites work_.
  __aicore__ inline void AddUp(const LocalTensor<float>& plane, const RowTile& tile) {
    Copy(work_, plane, tile.count);
    ReduceRows<Op::kAdd>(total_, work_, tile.rows);
    AscendC::Adds(total_, total_, kMoeEps, tile.rows.count);
  }

  // Reads the tile into scores_. With kSlopes, spare_ gets each score's derivative by its own logit; the
  // softmax's leaves out the part through the row's sum. `extra` is scratch.
  template <bool kSlopes>
  __aicore__ inline void Score(const RowTile& tile, const LocalTensor<float>& extra) {
    queues_.Read(scores_, logits_, tile);
    if (t_.score == kMoeSoftmax) {
      Softmax(tile);
      if constexpr (kSlopes) Copy(spare_, scores_, tile.count);
      return;
    }
    // With e = exp(-|x|) in work_, sigmoid(x) is 1 / (1 + e), or e / (1 + e) below 0.
    const uint32_t n = tile.count;
    AscendC::Abs(work_, scores_, n);
    AscendC::Muls(work_, work_, -1.0f, n);
    AscendC::Exp(work_, work_, n);
    Mark(scores_, AscendC::CMPMODE::LT, 0.0f, n);
    if (t_.score == kMoeSigmoid) {
      Sigmoid(scores_, extra, n);
      if constexpr (!kSlopes) return;
      AscendC::Div(spare_, work_, extra, n);
      AscendC::Div(spare_, spare_, extra, n);
      return;
    }
    AscendC::Maxs(scores_, scores_, 0.0f, n);
    AddLog1p(extra, n);
    AscendC::Sqrt(scores_, scores_, n);
    if constexpr (!kSlopes) return;
    Sigmoid(spare_, extra, n);
    AscendC::Maxs(extra, scores_, kMoeLeastRoot, n);
    AscendC::Div(spare_, spare_, extra, n);
    AscendC::Muls(spare_, spare_, 0.5f, n);
  }

  // Turns the gradient of scores / total_ into that of the scores. `gradient` is 0 where a score is not in
  // the total.
  __aicore__ inline void ThroughTotal(const LocalTensor<float>& gradient, const RowTile& tile) {
    AscendC::Mul(work_, gradient, scores_, tile.count);
    ReduceRows<Op::kAdd>(per_row_, work_, tile.rows);
    AscendC::Div(per_row_, per_row_, total_, tile.rows.count);
    Combine<Op::kSub>(gradient, gradient, Each(per_row_, tile.rows), tile.rows);
    Combine<Op::kDiv>(gradient, gradient, Each(total_, tile.rows), tile.rows);
  }

  // Turns the scores' gradient into the logits'.
  __aicore__ inline void ThroughScores(const LocalTensor<float>& gradient, const RowTile& tile) {
    if (t_.score == kMoeSoftmax) {
      AscendC::Mul(work_, gradient, scores_, tile.count);
      ReduceRows<Op::kAdd>(per_row_, work_, tile.rows);
      Combine<Op::kSub>(gradient, gradient, Each(per_row_, tile.rows), tile.rows);
    }
    AscendC::Mul(gradient, gradient, spare_, tile.count);
  }

  const MoeTiling& t_;
  GlobalTensor<T> logits_;
  LocalTensor<float> scores_;
  LocalTensor<float> work_;
  LocalTensor<float> spare_;
  RowQueues queues_;
  LocalTensor<uint8_t> bits_;
  // One value for each row of the tile.
  LocalTensor<float> per_row_;
  LocalTensor<float> total_;
  LocalTensor<float> blocks_;

 private:
  __aicore__ inline void Softmax(const RowTile& tile) {
    Copy(work_, scores_, tile.count);
    ReduceRows<Op::kMax>(per_row_, work_, tile.rows);
    Combine<Op::kSub>(scores_, scores_, Each(per_row_, tile.rows), tile.rows);
    AscendC::Exp(scores_, scores_, tile.count);
    AddUp(scores_, tile);
    Combine<Op::kDiv>(scores_, scores_, Each(total_, tile.rows), tile.rows);
  }

  // Leaves 1 + e in `divisor`.
  __aicore__ inline void Sigmoid(const LocalTensor<float>& to, const LocalTensor<float>& divisor,
                                 uint32_t n) {
    AscendC::Adds(divisor, work_, 1.0f, n);
    Keep(to, work_, 1.0f, n);
    AscendC::Div(to, to, divisor, n);
  }

  // scores_ += log(1 + e), as the series of 2 atanh(z) with z = e / (2 + e). Ln(1 + e) would lose a small e.
  __aicore__ inline void AddLog1p(const LocalTensor<float>& z, uint32_t n) {
    AscendC::Adds(z, work_, 2.0f, n);
    AscendC::Div(z, work_, z, n);
    AscendC::Muls(spare_, z, 2.0f / 13, n);
    for (float odd = 11; odd > 0; odd -= 2) {
      AscendC::Mul(spare_, spare_, z, n);
      AscendC::Adds(spare_, spare_, 2 / odd, n);
      AscendC::Mul(spare_, spare_, z, n);
    }
    AscendC::Add(scores_, scores_, spare_, n);
  }
};

}  // namespace mco
