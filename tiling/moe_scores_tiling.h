// What the router's CPU and Ascend C kernels agree on. Plain C++11.
#pragma once

#include <cstdint>

namespace mco {

enum MoeScore : uint32_t { kMoeSoftmax, kMoeSigmoid, kMoeSqrtSoftplus, kMoeScores };

constexpr float kMoeEps = 1e-20f;  // added to a sum of scores that divides

// Experts are ranked by keys, which are clamped so that an infinite bias cannot pass for one of the two
// marks. NaN becomes the highest key.
constexpr float kMoeHighestKey = 1e37f;
constexpr float kMoeExcluded = -2e38f;  // its group takes no part
constexpr float kMoeTaken = -3e38f;

// The root of the smallest normal number. The slope of sqrtsoftplus divides by no less.
constexpr float kMoeLeastRoot = 1.0842022e-19f;

}  // namespace mco
