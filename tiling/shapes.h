// Shapes, and the checks that shape rules are made of.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace mco {

// While a graph compiles, a shape may hold unknown lengths or have no known rank.
// The rules check what is known, and run again on the real shapes before each launch.
using Shape = std::vector<int64_t>;
constexpr int64_t kUnknownLength = -1;
constexpr int64_t kUnknownRank = -2;  // as the only entry

using Shapes = std::vector<Shape>;

struct ShapeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

inline bool HasRank(const Shape& shape) { return shape.size() != 1 || shape[0] != kUnknownRank; }
inline bool MayEqual(int64_t a, int64_t b) { return a == b || a == kUnknownLength || b == kUnknownLength; }

inline bool MayEqual(const Shape& a, const Shape& b) {
  if (!HasRank(a) || !HasRank(b)) return true;
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!MayEqual(a[i], b[i])) return false;
  }
  return true;
}

inline int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (int64_t length : shape) count *= length;
  return count;
}

// The number of rows when the last axis is a row.
inline int64_t RowCount(const Shape& shape) { return ElementCount(Shape(shape.begin(), shape.end() - 1)); }

inline int64_t LastAxis(const Shape& shape) { return HasRank(shape) ? shape.back() : kUnknownLength; }

inline Shape WithLastAxis(Shape shape, int64_t length) {
  if (HasRank(shape)) shape.back() = length;
  return shape;
}

inline std::string Text(int64_t length) { return length < 0 ? "?" : std::to_string(length); }

inline std::string Text(const Shape& shape) {
  if (!HasRank(shape)) return "[...]";
  std::string text;
  for (int64_t length : shape) text += (text.empty() ? "" : ", ") + Text(length);
  return "[" + text + "]";
}

// Messages name the argument; whoever catches the error puts the operator's name in front.
[[noreturn]] inline void RefuseShape(const char* argument, const Shape& got, const std::string& needs) {
  throw ShapeError(std::string(argument) + " has shape " + Text(got) + ", but needs " + needs);
}

inline void RequireShape(const char* argument, const Shape& got, const Shape& needed, const char* why) {
  if (!MayEqual(got, needed)) RefuseShape(argument, got, Text(needed) + ", " + why);
}

inline void RequireRows(const char* argument, const Shape& got) {
  if (got.empty()) RefuseShape(argument, got, "at least one axis");
}

}  // namespace mco
