// Functions of the vendor's library, which are several instructions each on the chip.
#pragma once

#include "ascendc/elementwise.h"

namespace mco::emulator {

// With no `scratch`, the function takes what it needs from the UB that TPipe has left.
void Activate(Operation operation, Strided dst, Strided src, const AscendC::LocalTensor<uint8_t>* scratch,
              int64_t count, Site site);

}  // namespace mco::emulator

// The vendor's flags after T save scratch space or trade accuracy for speed. The emulator has one version.
#define MCO_ACTIVATION(Name)                                                     \
  template <class T, bool... kFlags>                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, \
            emu::Site site = emu::Here()) {                                      \
    emu::Activate(emu::Operation::k##Name, dst, src, nullptr, count, site);      \
  }

#define MCO_WITH_SCRATCH(Name)                                                                         \
  MCO_ACTIVATION(Name)                                                                                 \
  template <class T, bool... kFlags>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch, \
            int64_t count, emu::Site site = emu::Here()) {                                             \
    emu::Activate(emu::Operation::k##Name, dst, src, &scratch, count, site);                           \
  }

#define MCO_OF_WHOLE_TENSORS(Name)                                                                     \
  MCO_WITH_SCRATCH(Name)                                                                               \
  template <class T, bool... kFlags>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Site site = emu::Here()) {      \
    Name(dst, src, src.GetSize(), site);                                                               \
  }                                                                                                    \
  template <class T, bool... kFlags>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch, \
            emu::Site site = emu::Here()) {                                                            \
    Name(dst, src, scratch, src.GetSize(), site);                                                      \
  }

namespace AscendC {

MCO_ACTIVATION(Silu)
MCO_WITH_SCRATCH(Gelu)
MCO_OF_WHOLE_TENSORS(Sigmoid)
MCO_OF_WHOLE_TENSORS(Tanh)
MCO_OF_WHOLE_TENSORS(Erf)

}  // namespace AscendC

#undef MCO_ACTIVATION
#undef MCO_WITH_SCRATCH
#undef MCO_OF_WHOLE_TENSORS
