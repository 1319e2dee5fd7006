// Dtypes, by their names in NumPy, and the rules that say which of them a tensor may have.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace mco {

using DTypes = std::vector<std::string>;

struct DTypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

inline int64_t ElementBytes(const std::string& dtype) {
  if (dtype == "int8") return 1;
  if (dtype == "float16" || dtype == "bfloat16") return 2;
  if (dtype == "float32" || dtype == "int32") return 4;
  if (dtype == "int64") return 8;
  throw DTypeError("no kernel takes dtype " + dtype);
}

// A tensor has one of `choices`, or the dtype of the input named `like`. An output's rule leaves no choice.
struct DTypeRule {
  std::vector<const char*> choices;
  const char* like;  // or null
};

inline DTypeRule AnyFloat() { return {{"float32", "float16", "bfloat16"}, nullptr}; }
inline DTypeRule AnyIndex() { return {{"int32", "int64"}, nullptr}; }
inline DTypeRule Only(const char* dtype) { return {{dtype}, nullptr}; }
inline DTypeRule Like(const char* input) { return {{}, input}; }

// For tables and weights, which may be more precise than the activations.
inline DTypeRule Float32Or(const char* input) { return {{"float32"}, input}; }

}  // namespace mco
