// What the host tells the Add kernel.
#pragma once

#include <cstdint>

struct AddTiling {
  int64_t length;      // elements in x, y and z
  uint32_t tile;       // elements that a core handles at a time; a whole number of 32-byte blocks
  uint32_t buffers;    // 1, or 2 to copy one tile while computing another
  uint32_t bypass_l2;  // keep x and y, which are read once, out of the L2 cache
  uint32_t scalar;     // add one element at a time, to see what that costs
};
