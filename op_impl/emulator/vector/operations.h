// What each element-by-element operation computes, on which dtypes, and at what cost.
#pragma once

#include "ascendc/elementwise.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {

// In vector instructions: those that take a cycle for a repeat, and those that do 32 elements in a cycle.
struct Cost {
  int fast;
  int slow;
};

// Replaces each of `a` by the result. `b` is the second source or the scalar, and `d` the destination's old
// value.
template <class Number>
using Formula = void (*)(Number* a, const Number* b, const Number* d, int64_t count);

struct Definition {
  const char* name;
  DTypeSet dtypes;
  Cost cost;
  Formula<float> on_floats;
  Formula<int64_t> on_integers;
};

const Definition& DefinitionOf(Operation operation);

}  // namespace mco::emulator
