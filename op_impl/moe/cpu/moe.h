// The interface between the router's launchers and their SIMD bodies.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/moe_scores_tiling.h"

namespace mco {

struct MoeArgs {
  int64_t experts;
  int64_t sequences;  // rows of the logits for each token
  int64_t pitch;      // floats of a row of scratch: whole vectors
  MoeScore score;
  Element element;
  const void* logits;
  int64_t top_k = 0;
  bool normalize = true;
  float scale = 1;
  int64_t groups = 0;  // 0 if all take part
  int64_t top_groups = 0;
  Element bias_element = Element::kFloat;
  const void* bias = nullptr;
};

// Each function takes scratch of this many rows.
constexpr int64_t kMoeScratchRows = 3;

// Adds to `counts`.
template <Isa>
void MoeRouteRows(const MoeArgs& args, int64_t begin, int64_t end, float* scratch, float* weights,
                  int32_t* experts, int32_t* counts);

template <Isa>
void MoeRouteGradRows(const MoeArgs& args, int64_t begin, int64_t end, float* scratch, const float* dweights,
                      const int32_t* experts, void* dlogits);

// Adds these tokens of one sequence to its `shares` and `counts`.
template <Isa>
void MoeLoadTokens(const MoeArgs& args, int64_t sequence, int64_t begin, int64_t end, float* scratch,
                   double* shares, int32_t* counts);

template <Isa>
void MoeLoadGradRows(const MoeArgs& args, int64_t begin, int64_t end, float* scratch, const float* dshares,
                     void* dlogits);

}  // namespace mco
