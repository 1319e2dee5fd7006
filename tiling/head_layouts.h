// The orders of axes in a tensor of attention heads.
#pragma once

#include "schema.h"

namespace mco {

enum class HeadLayout { kBSHD, kBHSD, kSBHD, kTHD };

inline HeadLayout LayoutOf(int64_t code) {
  if (code < 0 || code > 3) throw ShapeError("layout is " + std::to_string(code) + ", not 0 to 3");
  return static_cast<HeadLayout>(code);
}

struct Axes {
  const char* name;
  size_t rank;
  int batch;  // -1 in THD
  int seq;
  int head;
};

inline Axes AxesOf(HeadLayout layout) {
  const Axes axes[] = {
      {"BSHD", 4, 0, 1, 2}, {"BHSD", 4, 0, 2, 1}, {"SBHD", 4, 1, 0, 2}, {"THD", 3, -1, 0, 1}};
  return axes[static_cast<int>(layout)];
}

inline Shape Ranked(const char* argument, const Shape& x, const Axes& axes) {
  if (!HasRank(x)) return Shape(axes.rank, kUnknownLength);
  if (x.size() != axes.rank) RefuseShape(argument, x, Text(axes.rank) + " axes for layout " + axes.name);
  return x;
}

inline void RequireOneOf(const char* argument, const Shape& got, const Shapes& forms, const char* hint) {
  std::string listed;
  for (const Shape& form : forms) {
    if (MayEqual(got, form)) return;
    if (listed.find(Text(form)) == std::string::npos) listed += (listed.empty() ? "" : " or ") + Text(form);
  }
  RefuseShape(argument, got, listed + hint);
}

}  // namespace mco
