// The instruction set and thread count: detected, or set by MS_CUSTOM_OPS_ISA and MS_CUSTOM_OPS_THREADS.
#pragma once

#include <type_traits>

namespace mco {

// Named as users and setup.py spell them.
enum class Isa { baseline, avx2, avx512, neon };

struct Settings {
  Isa isa;
  int threads;
};

// Throws if the environment asks for something that this machine cannot do.
Settings CurrentSettings();

// Calls body(isa) with the instruction set as a compile-time constant.
template <class Body>
void WithIsa(Isa isa, Body body) {
#if defined(__x86_64__)
  if (isa == Isa::avx512) return body(std::integral_constant<Isa, Isa::avx512>{});
  if (isa == Isa::avx2) return body(std::integral_constant<Isa, Isa::avx2>{});
#elif defined(__aarch64__)
  if (isa == Isa::neon) return body(std::integral_constant<Isa, Isa::neon>{});
#endif
  if (isa == Isa::baseline) body(std::integral_constant<Isa, Isa::baseline>{});
}

}  // namespace mco
