// What the cpu and emulator backends say of a position outside the tables.
#pragma once

#include "op_impl/common/aot/operator.h"

namespace mco {

inline void WarnOfBadPosition(int64_t position, int64_t table_rows) {
  static Warning warning;
  warning.Print("rope: position " + std::to_string(position) + " is outside the tables, which have P = " +
                Text(table_rows) + " rows. Such tokens come out as NaN.");
}

}  // namespace mco
