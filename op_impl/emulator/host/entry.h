// Describes and calls the entry of a user's kernel, for ms_custom_ops/ascendc.
#pragma once

#include <utility>

#include "kernel_operator.h"

namespace mco::emulator {

// NumPy's name for a type, or "" if it has none.
template <class T>
std::string NumPyName() {
  if constexpr (std::is_enum_v<T>) {
    return NumPyName<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_integral_v<T>) {
    return Join(std::is_signed_v<T> ? "int" : "uint", 8 * sizeof(T));
  } else if constexpr (std::is_floating_point_v<T>) {
    return Join("float", 8 * sizeof(T));
  } else {
    return std::is_same_v<T, half> ? "float16" : std::is_same_v<T, bfloat16_t> ? "bfloat16" : "";
  }
}

// The dtype with this number in DT_*, for the argument of a templated entry.
template <int kNumber>
using TypeNumbered =
    std::conditional_t<kNumber == DT_BF16, bfloat16_t,
                       std::tuple_element_t<kNumber == DT_BF16 ? 0 : kNumber,
                                            std::tuple<float, half, int8_t, int32_t, uint8_t, void, int16_t,
                                                       uint16_t, uint32_t, int64_t, uint64_t, double, bool>>>;

// JSON: whether it is a pointer, the dtype of it or of its elements, and its size.
template <class T>
std::string DescribeParameter() {
  return Join('[', std::is_pointer_v<T> ? "true" : "false", ",\"",
              NumPyName<std::remove_cv_t<std::remove_pointer_t<T>>>(), "\",", sizeof(T), ']');
}

template <class... Parameters>
const char* DescribeEntry(void (*)(Parameters...)) {
  static std::string json;
  json.clear();
  ((json += (json.empty() ? "" : ",") + DescribeParameter<std::decay_t<Parameters>>()), ...);
  return (json = '[' + json + ']').c_str();
}

// Every floating-point number arrives as a double.
template <class T>
T ArgumentAt(const void* value) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(ArgumentAt<std::array<double, 1>>(value)[0]);
  } else if constexpr (kIsFloat16<T>) {
    return T(ArgumentAt<float>(value));
  } else {
    T argument;
    std::memcpy(static_cast<void*>(&argument), value, sizeof(T));
    return argument;
  }
}

template <class... Parameters, size_t... kIndex>
void CallWith(void (*entry)(Parameters...), const void* const* values, std::index_sequence<kIndex...>) {
  entry(ArgumentAt<std::decay_t<Parameters>>(values[kIndex])...);
}

template <class... Parameters>
void CallWith(void (*entry)(Parameters...), const void* const* values) {
  CallWith(entry, values, std::index_sequence_for<Parameters...>());
}

}  // namespace mco::emulator

#define MCO_USER_ENTRY(...)                                                                          \
  extern "C" __attribute__((visibility("default"))) const char* mco_describe_entry() {               \
    return ::mco::emulator::DescribeEntry(__VA_ARGS__);                                              \
  }                                                                                                  \
  extern "C" __attribute__((visibility("default"))) void mco_call_entry(const void* const* values) { \
    ::mco::emulator::CallWith(__VA_ARGS__, values);                                                  \
  }
