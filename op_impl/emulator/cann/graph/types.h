// Dtypes, formats and statuses.
//
// This folder stands in for the headers of CANN that op_host includes, under the vendor's names, in C++11.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

// Each dtype's name here, in NumPy, its number and its bits.
// clang-format off
#define MCO_CANN_DTYPES(X)                                                                                   \
  X(FLOAT, float32, 0, 32) X(FLOAT16, float16, 1, 16) X(INT8, int8, 2, 8) X(INT32, int32, 3, 32)             \
  X(UINT8, uint8, 4, 8) X(INT16, int16, 6, 16) X(UINT16, uint16, 7, 16) X(UINT32, uint32, 8, 32)             \
  X(INT64, int64, 9, 64) X(UINT64, uint64, 10, 64) X(DOUBLE, float64, 11, 64) X(BOOL, bool, 12, 8)           \
  X(STRING, string, 13, -8) X(COMPLEX64, complex64, 16, 64) X(COMPLEX128, complex128, 17, 128)               \
  X(QINT8, qint8, 18, 8) X(QINT16, qint16, 19, 16) X(QINT32, qint32, 20, 32) X(QUINT8, quint8, 21, 8)        \
  X(QUINT16, quint16, 22, 16) X(BF16, bfloat16, 27, 16) X(UNDEFINED, undefined, 28, -8) X(INT4, int4, 29, 4) \
  X(UINT1, uint1, 30, 1) X(COMPLEX32, complex32, 33, 32) X(HIFLOAT8, hifloat8, 34, 8)                        \
  X(FLOAT8_E5M2, float8_e5m2, 35, 8) X(FLOAT8_E4M3FN, float8_e4m3fn, 36, 8)                                  \
  X(FLOAT8_E8M0, float8_e8m0fnu, 37, 8) X(FLOAT4_E2M1, float4_e2m1fn, 40, 4) X(FLOAT4_E1M2, float4_e1m2, 41, 4)
// clang-format on

namespace ge {

using char_t = char;
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649,
                      GRAPH_NOT_CHANGED = 1343242304;
using Status = uint32_t;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;

#define MCO_ENUMERATOR(name, numpy, number, bits) DT_##name = number,
enum DataType { MCO_CANN_DTYPES(MCO_ENUMERATOR) DT_MAX };
#undef MCO_ENUMERATOR

enum Format {
  FORMAT_NCHW,
  FORMAT_NHWC,
  FORMAT_ND,
  FORMAT_NC1HWC0,
  FORMAT_FRACTAL_Z,
  FORMAT_HWCN = 16,
  FORMAT_NDHWC = 27,
  FORMAT_FRACTAL_NZ = 29,
  FORMAT_NCDHW,
  FORMAT_NDC1HWC0 = 32,
  FORMAT_RESERVED = 40,
  FORMAT_NCL = 47,
  FORMAT_MAX = 0xff
};

}  // namespace ge

namespace mco {
namespace cann {

struct DTypeFacts {
  ge::DataType dtype;
  const char* name;
  const char* numpy_name;
  int bits;
};

#define MCO_FACTS(name, numpy, number, bits) {ge::DT_##name, "DT_" #name, #numpy, bits},
constexpr DTypeFacts kDTypeFacts[] = {MCO_CANN_DTYPES(MCO_FACTS)};
#undef MCO_FACTS

inline DTypeFacts FactsOf(ge::DataType dtype) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (facts.dtype == dtype) return facts;
  }
  return FactsOf(ge::DT_UNDEFINED);
}

}  // namespace cann
}  // namespace mco

namespace ge {

// For less than a byte, 1000 and the bits.
inline int GetSizeByDataType(DataType dtype) {
  const int bits = mco::cann::FactsOf(dtype).bits;
  return bits % 8 == 0 ? bits / 8 : 1000 + bits;
}

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

struct AscendString {
  AscendString(const char* text = "") : text(text) {}
  const char* GetString() const { return text.c_str(); }

  std::string text;
};

struct TypeUtils {
  static bool GetDataTypeLength(DataType dtype, uint32_t& length) {
    return length = GetSizeByDataType(dtype), GetSizeByDataType(dtype) > 0;
  }
  static std::string DataTypeToSerialString(DataType dtype) { return mco::cann::FactsOf(dtype).name; }
  static AscendString DataTypeToAscendString(DataType dtype) { return mco::cann::FactsOf(dtype).name; }
  static std::string FormatToSerialString(Format format) {
    return format == FORMAT_ND ? "ND" : std::to_string(format);
  }
};

class Shape {
 public:
  Shape() = default;
  explicit Shape(const std::vector<int64_t>& lengths) : lengths_(lengths) {}
  size_t GetDimNum() const { return lengths_.size(); }
  int64_t GetDim(size_t axis) const { return axis < lengths_.size() ? lengths_[axis] : 0; }
  std::vector<int64_t> GetDims() const { return lengths_; }

 private:
  std::vector<int64_t> lengths_;
};

// For the functions that only CANN's graph compiler calls. They compile, and never run.
struct TensorDesc {
  Shape GetShape() const;
  Shape GetOriginShape() const;
  DataType GetDataType() const;
  Format GetFormat() const;
};

struct Operator {
  TensorDesc GetInputDesc(uint32_t index) const;
  TensorDesc GetOutputDesc(uint32_t index) const;
  TensorDesc GetInputDescByName(const char* name) const;
  TensorDesc GetOutputDescByName(const char* name) const;

  template <class Value>
  graphStatus GetAttr(const char* name, Value& value) const;
};

}  // namespace ge
