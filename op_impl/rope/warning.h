// What the cpu and emulator backends say of a position outside the tables.
#pragma once

#include "op_impl/common/aot/operator.h"
#include "tiling/rope_shape.h"

namespace mco {

inline void WarnOfBadPosition(int64_t position, int64_t table_rows) {
  static Warning warning;
  warning.Print("rope: position " + std::to_string(position) + " is outside the tables, which have P = " +
                Text(table_rows) + " rows. Such tokens come out as NaN.");
}

// An Ascend C kernel cannot speak, so the host looks for itself.
inline void WarnOfBadPositions(const Launch& launch, const RopeProblem& problem) {
  const void* positions = launch.inputs[launch.shapes.size() - 1];
  if (!problem.lookup || positions == nullptr) return;
  const bool wide = launch.dtypes.back() == "int64";
  for (int64_t i = 0, count = ElementCount(launch.shapes.back()); i < count; ++i) {
    const int64_t position =
        wide ? static_cast<const int64_t*>(positions)[i] : static_cast<const int32_t*>(positions)[i];
    if (position < 0 || position >= problem.table_rows)
      return WarnOfBadPosition(position, problem.table_rows);
  }
}

}  // namespace mco
