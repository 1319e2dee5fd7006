// The three float dtypes, as C++ types and as a run-time tag.
#pragma once

#include <cstdint>
#include <string>

#include "tiling/dtypes.h"

namespace mco {

enum class Half : uint16_t {};
enum class BFloat : uint16_t {};

enum class Element { kFloat, kHalf, kBFloat };

inline Element ElementOf(const std::string& dtype) {
  if (dtype == "float32") return Element::kFloat;
  if (dtype == "float16") return Element::kHalf;
  if (dtype == "bfloat16") return Element::kBFloat;
  throw DTypeError(dtype + " is not a float dtype that the kernels take");
}

// Calls body(T{}) with the element's type.
template <class Body>
void WithElement(Element element, Body body) {
  switch (element) {
    case Element::kFloat:
      return body(float{});
    case Element::kHalf:
      return body(Half{});
    case Element::kBFloat:
      return body(BFloat{});
  }
}

// Calls body(T{}, W{}), where W is the type of a table or weight: float or T.
template <class Body>
void WithElements(Element element, Element weight, Body body) {
  WithElement(element, [&](auto t) { weight == Element::kFloat ? body(t, float{}) : body(t, t); });
}

}  // namespace mco
