// Moves tiles between global memory and float32 planes in UB, for kernels that visit a tile in steps.
//
// Read is CopyIn and the start of Compute; Write is the end of Compute and CopyOut. Both only issue
// instructions. A buffer is free again as soon as it is widened, so the next tile loads during this one.
#pragma once

#include "common.h"
#include "row_tiling.h"

namespace mco {

// Rows are padded to whole repeats in UB. The padding is undefined, and is never reduced or stored.
struct RowTile {
  __aicore__ inline RowTile(int64_t row, int64_t column, uint32_t height, uint32_t length, int64_t width)
      : row(row),
        column(column),
        start(row * width + column),
        rows{height, length, width, AlignUp(length, kRepeatFloats)},
        count(height * rows.ub_pitch) {}

  __aicore__ inline RowTile(const RowTiling& t, int64_t band, int64_t chunk)
      : RowTile(band * t.tile_rows, chunk * t.tile_columns,
                static_cast<uint32_t>(Lesser<int64_t>(t.tile_rows, t.rows - band * t.tile_rows)),
                static_cast<uint32_t>(Lesser<int64_t>(t.tile_columns, t.width - chunk * t.tile_columns)),
                t.width) {}

  int64_t row;
  int64_t column;
  int64_t start;
  Rows rows;
  uint32_t count;  // elements in a plane, padding included
};

__aicore__ inline LocalTensor<float> ReserveFloats(AscendC::TPipe& pipe, uint32_t count) {
  Scratch buffer;
  pipe.InitBuffer(buffer, count * sizeof(float));
  return buffer.Get<float>();
}

// kDepth is how many tiles may be requested and not yet taken.
template <int32_t kDepth>
class DeepRowQueues {
 public:
  __aicore__ inline DeepRowQueues(AscendC::TPipe& pipe, const RowBuffers& buffers) : buffers_(buffers) {
    pipe.InitBuffer(in_, buffers.inputs, buffers.input_bytes);
    pipe.InitBuffer(out_, buffers.outputs, buffers.output_bytes);
  }

  template <class T>
  __aicore__ inline void Read(const LocalTensor<float>& to, const GlobalTensor<T>& from,
                              const RowTile& tile) {
    Request(from, tile);
    Take<T>(to, tile);
  }

  // The two halves of Read, for a kernel that loads ahead.
  template <class T>
  __aicore__ inline void Request(const GlobalTensor<T>& from, const RowTile& tile) {
    const LocalTensor<T> buffer = in_.template AllocTensor<T>();
    Load(buffer, from[tile.start], tile.rows);
    in_.EnQue(buffer);
  }

  template <class T>
  __aicore__ inline void Take(const LocalTensor<float>& to, const RowTile& tile) {
    LocalTensor<T> buffer = in_.template DeQue<T>();
    Widen(to, buffer, tile.count);
    in_.FreeTensor(buffer);
  }

  template <class T>
  __aicore__ inline void Write(const GlobalTensor<T>& to, const LocalTensor<float>& from,
                               const RowTile& tile) {
    const LocalTensor<T> buffer = Allocate<T>();
    Narrow(buffer, from, tile.count);
    Send(to, buffer, tile);
  }

  // The two halves of Write, for a kernel that narrows in its own way.
  template <class T>
  __aicore__ inline LocalTensor<T> Allocate() {
    return out_.AllocTensor<T>();
  }

  template <class T>
  __aicore__ inline void Send(const GlobalTensor<T>& to, LocalTensor<T> buffer, const RowTile& tile) {
    out_.EnQue(buffer);
    buffer = out_.DeQue<T>();
    Store(to[tile.start], buffer, tile.rows);
    out_.FreeTensor(buffer);
  }

  // A weight, say. Its dtype may be wider than the one that the buffers were sized for.
  template <class T>
  __aicore__ inline void ReadVector(const LocalTensor<float>& to, const GlobalTensor<T>& from,
                                    uint32_t length) {
    const uint32_t most = buffers_.input_bytes / sizeof(T);
    for (uint32_t done = 0; done < length; done += most) Read(to[done], from, Piece(done, most, length));
  }

  template <class T>
  __aicore__ inline void WriteVector(const GlobalTensor<T>& to, const LocalTensor<float>& from,
                                     uint32_t length) {
    const uint32_t most = buffers_.output_bytes / sizeof(T);
    for (uint32_t done = 0; done < length; done += most) Write(to, from[done], Piece(done, most, length));
  }

 private:
  __aicore__ inline static RowTile Piece(uint32_t start, uint32_t most, uint32_t length) {
    RowTile piece(0, start, 1, Lesser(most, length - start), length);
    piece.count = piece.rows.length;
    return piece;
  }

  const RowBuffers& buffers_;
  AscendC::TQue<AscendC::TPosition::VECIN, kDepth> in_;
  OutQueue out_;
};

using RowQueues = DeepRowQueues<1>;

// One value for each column, such as a weight, plus an offset. It is read again only when a tile has other
// columns.
template <class T>
class ColumnValues {
 public:
  __aicore__ inline ColumnValues(AscendC::TPipe& pipe, GM_ADDR address, uint32_t columns, float offset = 0)
      : source_(TensorAt<T>(address)), values_(ReserveFloats(pipe, columns)), offset_(offset) {}

  template <class Queues>
  __aicore__ inline const LocalTensor<float>& For(const RowTile& tile, Queues& queues) {
    if (column_ == tile.column) return values_;
    queues.ReadVector(values_, source_[tile.column], tile.rows.length);
    if (offset_ != 0) AscendC::Adds(values_, values_, offset_, tile.rows.length);
    column_ = tile.column;
    return values_;
  }

 private:
  GlobalTensor<T> source_;
  LocalTensor<float> values_;
  float offset_;
  int64_t column_ = -1;
};

}  // namespace mco
