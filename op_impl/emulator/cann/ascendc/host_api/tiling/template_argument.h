// Tiling keys that stand for the arguments of a templated entry.
#pragma once

#include "graph/types.h"

namespace mco {
namespace cann {

// CANN packs the arguments into the key's bits. Here they are kept, and the key says which were meant.
struct TemplateKeys {
  static constexpr uint64_t kFirst = uint64_t{1} << 62;

  static std::vector<std::vector<uint64_t>>& All() {
    static std::vector<std::vector<uint64_t>> all;
    return all;
  }

  template <class... Arguments>
  static uint64_t Of(Arguments... arguments) {
    All().push_back({static_cast<uint64_t>(arguments)...});
    return kFirst + All().size() - 1;
  }
};

}  // namespace cann
}  // namespace mco

#define MCO_C_DTYPE(name, numpy, number, bits) C_DT_##name = number,
enum { MCO_CANN_DTYPES(MCO_C_DTYPE) };
#undef MCO_C_DTYPE

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::mco::cann::TemplateKeys::Of(__VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
