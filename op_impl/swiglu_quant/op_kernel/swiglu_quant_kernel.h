// y = silu(gate) * up * smooth, and for each row  scale = max|y| / 127,  q = y / scale, to nearest even.
// y stays in UB between the two passes over a row. Only for a row too wide for that is it computed twice.
#pragma once

#include "pairs.h"
#include "row_math.h"
#include "silu.h"
#include "swiglu_quant_tiling.h"

namespace mco {

template <class T, class S>
class SwigluQuantKernel {
 public:
  __aicore__ inline SwigluQuantKernel(AscendC::TPipe& pipe, GM_ADDR gate, GM_ADDR up, GM_ADDR smooth,
                                      GM_ADDR q, GM_ADDR scale, const SwigluQuantTiling& tiling)
      : t_(tiling),
        cut_(tiling.cut),
        gate_(TensorAt<T>(gate, cut_.bypass_l2)),
        up_(TensorAt<T>(up, cut_.bypass_l2)),
        q_(TensorAt<int8_t>(q)),
        scale_(TensorAt<float>(scale)),
        work_(ReserveFloats(pipe, cut_.plane)),
        y_(ReserveFloats(pipe, t_.kept ? t_.kept : cut_.plane)),
        queues_(pipe, cut_.buffers),
        smooth_(pipe, smooth, t_.smoothed ? cut_.tile_columns : kBlockFloats),
        peak_(ReserveFloats(pipe, cut_.lanes)),
        part_(ReserveFloats(pipe, cut_.lanes)),
        lift_(ReserveFloats(pipe, cut_.lanes)),
        blocks_(ReserveFloats(pipe, kBlockFloats * cut_.lanes)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      AscendC::Duplicate(peak_, 0.0f, cut_.lanes);
      for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) Measure(RowTile(cut_, band, chunk));
      FindScale(RowTile(cut_, band, 0));
      for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) Quantise(RowTile(cut_, band, chunk));
    }
  }

 private:
  __aicore__ inline LocalTensor<float> PlaceOf(const RowTile& tile) const {
    return y_[t_.kept ? static_cast<uint32_t>(tile.column) : 0];
  }

  __aicore__ inline void Activate(const RowTile& tile) {
    const LocalTensor<float> y = PlaceOf(tile);
    queues_.Read(y, gate_, tile);
    Silu(y, work_, tile.count);
    queues_.Read(work_, up_, tile);
    AscendC::Mul(y, y, work_, tile.count);
    if (t_.smoothed) Combine<Op::kMul>(y, y, PerColumn(smooth_.For(tile, queues_)), tile.rows);
  }

  // Maxima pass NaN on, so a row with inf or NaN gets a scale that is not finite.
  __aicore__ inline void Measure(const RowTile& tile) {
    Activate(tile);
    AscendC::Abs(work_, PlaceOf(tile), tile.count);
    ReduceRows<Op::kMax>(part_, work_, tile.rows);
    AscendC::Max(peak_, peak_, part_, tile.rows.count);
  }

  // Writes the scales, and turns peak_ into the divisor of y * lift_. The lift is exactly 1, and the divisor
  // the scale, but in a row so tiny that its scale would be subnormal or 0.
  __aicore__ inline void FindScale(const RowTile& tile) {
    constexpr float kSteps = 127, kTiny = 0x1p-100f, kGreatestLift = 0x1p49f, kLeastDivisor = 0x1p-120f;
    const uint32_t n = tile.rows.count;
    AscendC::Duplicate(part_, kSteps, n);
    AscendC::Div(lift_, peak_, part_, n);
    queues_.WriteVector(scale_[tile.row], lift_, n);

    AscendC::Duplicate(lift_, kTiny, n);
    AscendC::Div(lift_, lift_, peak_, n);
    AscendC::Mins(lift_, lift_, kGreatestLift, n);
    AscendC::Maxs(lift_, lift_, 1.0f, n);
    AscendC::Mul(peak_, peak_, lift_, n);
    AscendC::Div(peak_, peak_, part_, n);
    AscendC::Maxs(peak_, peak_, kLeastDivisor, n);  // for a row of zeros
  }

  __aicore__ inline void Quantise(const RowTile& tile) {
    if (cut_.chunks > 1 && !t_.kept) Activate(tile);
    const LocalTensor<float> y = PlaceOf(tile);
    Combine<Op::kMul>(y, y, PerRow(blocks_, lift_, tile.rows.count), tile.rows);
    Combine<Op::kDiv>(y, y, PerRow(blocks_, peak_, tile.rows.count), tile.rows);

    // The chip cannot cast float to int8. Only the first of these steps rounds; it turns NaN into 0.
    AscendC::Cast(As<int16_t>(work_), y, AscendC::RoundMode::CAST_RINT, tile.count);
    AscendC::Cast(As<half>(y), As<int16_t>(work_), AscendC::RoundMode::CAST_NONE, tile.count);
    const LocalTensor<int8_t> q = queues_.Allocate<int8_t>();
    AscendC::Cast(q, As<half>(y), AscendC::RoundMode::CAST_NONE, tile.count);
    queues_.Send(q_, q, tile);
  }

  const SwigluQuantTiling& t_;
  const RowTiling& cut_;
  GlobalTensor<T> gate_;
  GlobalTensor<T> up_;
  GlobalTensor<int8_t> q_;
  GlobalTensor<float> scale_;
  LocalTensor<float> work_;
  LocalTensor<float> y_;
  RowQueues queues_;
  ColumnValues<S> smooth_;
  // One value for each row of the tile.
  LocalTensor<float> peak_;
  LocalTensor<float> part_;
  LocalTensor<float> lift_;
  LocalTensor<float> blocks_;
};

}  // namespace mco
