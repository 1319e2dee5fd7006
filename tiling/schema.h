// What an operator takes and returns, and the checks that shape rules are made of.
//
// Everything in this folder is header-only C++11, because CANN compiles op_host as C++11.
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
using DTypes = std::vector<std::string>;  // "float32", "bfloat16", "int64", ...
using Attrs = std::vector<double>;        // in the order of Schema::attrs

struct ShapeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct DTypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

enum class AttrType { kBool, kInt, kFloat };

struct AttrSpec {
  const char* name;
  AttrType type;
};

// No operator has optional inputs. One that may be absent comes with a flag among the
// attributes; while the flag is off, the input is a one-element placeholder that is never read.
struct Schema {
  const char* name;
  std::vector<const char*> inputs;
  std::vector<AttrSpec> attrs;
  std::vector<const char*> outputs;
  Shapes (*output_shapes)(const Shapes&, const Attrs&);
  DTypes (*output_dtypes)(const DTypes&);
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

inline int64_t ElementBytes(const std::string& dtype) {
  if (dtype == "int8") return 1;
  if (dtype == "float16" || dtype == "bfloat16") return 2;
  return dtype == "int64" ? 8 : 4;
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

[[noreturn]] inline void RefuseDType(const char* argument, const std::string& got, const std::string& needs) {
  throw DTypeError(std::string(argument) + " has dtype " + got + ", but needs " + needs);
}

inline void RequireShape(const char* argument, const Shape& got, const Shape& needed, const char* why) {
  if (!MayEqual(got, needed)) RefuseShape(argument, got, Text(needed) + ", " + why);
}

inline void RequireRows(const char* argument, const Shape& got) {
  if (got.empty()) RefuseShape(argument, got, "at least one axis");
}

inline void RequireFloat(const char* argument, const std::string& got) {
  if (got != "float32" && got != "float16" && got != "bfloat16") {
    RefuseDType(argument, got, "float32, float16 or bfloat16");
  }
}

inline void RequireDType(const char* argument, const std::string& got, const char* other,
                         const std::string& needed) {
  if (got != needed) RefuseDType(argument, got, needed + ", like " + other);
}

// For tables and weights, which may be more precise than the activations.
inline void RequireFloat32Or(const char* argument, const std::string& got, const char* other,
                             const std::string& dtype) {
  if (got == "float32" || got == dtype) return;
  RefuseDType(argument, got, (dtype == "float32" ? "" : "float32 or ") + dtype + ", like " + other);
}

}  // namespace mco
