// Stands in for CANN's header of the same name.
#pragma once

#include <cstdint>

// The fields that decide what Matmul reads and writes, and how long it takes.
struct TCubeTiling {
  int32_t N = 0;   // elements between rows of C
  int32_t Ka = 0;  // of A
  int32_t Kb = 0;  // and of the transposed B
  int32_t singleCoreM = 0;
  int32_t singleCoreN = 0;
  int32_t singleCoreK = 0;
  int32_t baseM = 0;  // the block that is accumulated in L0C
  int32_t baseN = 0;
  int32_t baseK = 16;
  int32_t depthA1 = 1;  // base blocks of A that L1 holds
  int32_t depthB1 = 1;
  int32_t stepM = 1;  // base blocks that one copy brings into L1, along each axis
  int32_t stepN = 1;
  int32_t stepKa = 1;
  int32_t stepKb = 1;
  int32_t shareL1Size = 0;
};

// Of the vendor's fields, those that say what SoftMax works on.
struct SoftMaxTiling {
  uint32_t srcM = 0;
  uint32_t srcK = 0;
};
