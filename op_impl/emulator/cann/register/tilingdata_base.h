// Tiling data in the macro style. As in CANN, the kernel's struct is written from what the fields record.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "graph/types.h"
#include "securec.h"

namespace optiling {

class TilingDef {
 public:
  size_t GetDataSize() const { return Bytes().size(); }

  void SaveToBuffer(void* buffer, size_t capacity) const {
    const std::string bytes = Bytes();
    std::memcpy(buffer, bytes.data(), std::min(capacity, bytes.size()));
  }

  // The kernel's struct. The fields of a nested struct start at a multiple of 8, and so does the end.
  std::string Definition(const std::string& name) const {
    std::string text = "struct alignas(8) " + name + " { ";
    for (const Field& field : fields_) text += field.declaration + "; ";
    return text + "};";
  }

 protected:
  template <class T>
  bool Record(const std::string& declaration, const T& value, size_t alignment) {
    const auto offset = reinterpret_cast<const char*>(&value) - reinterpret_cast<const char*>(this);
    fields_.push_back({declaration, offset, sizeof(T), alignment, std::is_base_of<TilingDef, T>::value});
    return true;
  }

 private:
  struct Field {
    std::string declaration;
    ptrdiff_t offset;  // from `this`
    size_t bytes;
    size_t alignment;
    bool nested;
  };

  std::string Bytes() const {
    std::string bytes;
    const auto align = [&](size_t unit) { bytes.resize((bytes.size() + unit - 1) / unit * unit); };
    for (const Field& field : fields_) {
      const char* at = reinterpret_cast<const char*>(this) + field.offset;
      align(field.alignment);
      bytes += field.nested ? reinterpret_cast<const TilingDef*>(at)->Bytes() : std::string(at, field.bytes);
    }
    return align(8), bytes;
  }

  std::vector<Field> fields_;
};

}  // namespace optiling

namespace mco {
namespace cann {

struct TilingStructs {
  static TilingStructs& All() {
    static TilingStructs all;
    return all;
  }

  // The definitions are written later, once each struct is complete.
  template <class Struct>
  bool Define(const char* name) {
    for (const auto& known : definitions) {
      if (known.first == name) return true;
    }
    definitions.emplace_back(name, [](const std::string& name) { return Struct().Definition(name); });
    return true;
  }

  std::vector<std::pair<std::string, std::string (*)(const std::string&)>> definitions;
  std::map<std::string, std::string> registered;  // by `Operator`, or `Operator_key` for one tiling key
};

}  // namespace cann
}  // namespace mco

#define BEGIN_TILING_DATA_DEF(Name)                                                         \
  class Name;                                                                               \
  static const bool kDefined##Name = ::mco::cann::TilingStructs::All().Define<Name>(#Name); \
  class Name : public ::optiling::TilingDef {
#define END_TILING_DATA_DEF \
  }                         \
  ;

#define TILING_DATA_FIELD_DEF(Type, name)          \
 public:                                           \
  void set_##name(Type value) { name##_ = value; } \
  Type get_##name() const { return name##_; }      \
                                                   \
 private:                                          \
  Type name##_ = 0;                                \
  bool name##_recorded_ = Record(#Type " " #name, name##_, sizeof(Type));

#define TILING_DATA_FIELD_DEF_ARR(Type, length, name)                                     \
 public:                                                                                  \
  void set_##name(const Type* values) { std::memmove(name##_, values, sizeof(name##_)); } \
  Type* get_##name() { return name##_; }                                                  \
                                                                                          \
 private:                                                                                 \
  Type name##_[length] = {};                                                              \
  bool name##_recorded_ = Record(#Type " " #name "[" + std::to_string(length) + "]", name##_, sizeof(Type));

#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
 public:                                         \
  Type name;                                     \
                                                 \
 private:                                        \
  bool name##_recorded_ = Record("alignas(8) " #Type " " #name, name, 8);

#define REGISTER_TILING_DATA_CLASS(Operator, Struct) \
  static const bool kRegistered##Operator##Struct =  \
      ::mco::cann::TilingStructs::All().registered.emplace(#Operator, #Struct).second;
