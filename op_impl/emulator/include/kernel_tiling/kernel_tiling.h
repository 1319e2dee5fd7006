// Stands in for CANN's header of the same name.
#pragma once

#include <cstdint>

// The fields that decide what Matmul reads and writes. The others only stage operands in L1 and L0.
struct TCubeTiling {
  int32_t N = 0;   // elements between rows of C
  int32_t Ka = 0;  // of A
  int32_t Kb = 0;  // and of the transposed B
  int32_t singleCoreM = 0;
  int32_t singleCoreN = 0;
  int32_t singleCoreK = 0;
  int32_t baseM = 0;  // the block that is accumulated in L0C
  int32_t baseN = 0;
};
