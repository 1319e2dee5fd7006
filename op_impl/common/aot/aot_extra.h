// The object through which MindSpore hands a primitive's attributes to an AOT library.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The MindSpore wheel uses the old string ABI; passing it a new-ABI string is a segmentation fault.
#if defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI
#error "compile with -D_GLIBCXX_USE_CXX11_ABI=0"
#endif

namespace mco {

// Only the order of the virtual functions matters. It is that of mindspore::AotExtra in
// custom_aot_extra.h, up to the last one that we call, so no MindSpore header is needed to build.
class AotExtra {
 public:
  virtual ~AotExtra() = default;
  virtual bool HasAttr(std::string name) = 0;
  virtual bool GetAttrBool(std::string name) = 0;
  virtual int64_t GetAttrInt(std::string name) = 0;
  virtual float GetAttrFloat(std::string name) = 0;
  virtual std::string GetAttrStr(std::string name) = 0;
};

}  // namespace mco
