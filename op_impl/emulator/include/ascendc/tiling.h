// How a kernel gets its tiling struct and its tiling key.
#pragma once

#include "op_impl/emulator/host_tiling.h"

#define REGISTER_TILING_DEFAULT(...) using McoRegisteredTiling [[maybe_unused]] = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING

#define GET_TILING_DATA_WITH_STRUCT(Type, name, address) Type name = ::mco::emulator::TilingAt<Type>(address)
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(McoRegisteredTiling, name, address)
#define GET_TILING_DATA_MEMBER(Type, member, name, address)          \
  const auto name##Whole = ::mco::emulator::TilingAt<Type>(address); \
  auto& name = name##Whole.member
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, address)         \
  const auto name##Whole = ::mco::emulator::TilingAt<Type>(address); \
  auto* name = &name##Whole

#define TILING_KEY_IS(key) (::mco::emulator::HostTiling::KeyIs(key))

// The values of ORIG_DTYPE_*.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_COMPLEX64 16
#define DT_BF16 27
#define DT_INT4 29

// And of FORMAT_*.
#define FORMAT_ND 2
#define FORMAT_FRACTAL_NZ 29
