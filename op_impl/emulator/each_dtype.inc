// Compiles MCO_KERNEL_FILE once for each combination of dtypes; see launch.h.

// An entry takes a workspace whether it needs one or not.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define MCO_BUILD_INDEX 0
#define MCO_DTYPE float
#define MCO_PARAMETER_DTYPE float
#include MCO_KERNEL_FILE
#undef MCO_BUILD_INDEX
#undef MCO_DTYPE
#undef MCO_PARAMETER_DTYPE

#define MCO_BUILD_INDEX 1
#define MCO_DTYPE half
#define MCO_PARAMETER_DTYPE float
#include MCO_KERNEL_FILE
#undef MCO_BUILD_INDEX
#undef MCO_DTYPE
#undef MCO_PARAMETER_DTYPE

#define MCO_BUILD_INDEX 2
#define MCO_DTYPE half
#define MCO_PARAMETER_DTYPE half
#include MCO_KERNEL_FILE
#undef MCO_BUILD_INDEX
#undef MCO_DTYPE
#undef MCO_PARAMETER_DTYPE

#define MCO_BUILD_INDEX 3
#define MCO_DTYPE bfloat16_t
#define MCO_PARAMETER_DTYPE float
#include MCO_KERNEL_FILE
#undef MCO_BUILD_INDEX
#undef MCO_DTYPE
#undef MCO_PARAMETER_DTYPE

#define MCO_BUILD_INDEX 4
#define MCO_DTYPE bfloat16_t
#define MCO_PARAMETER_DTYPE bfloat16_t
#include MCO_KERNEL_FILE
#undef MCO_BUILD_INDEX
#undef MCO_DTYPE
#undef MCO_PARAMETER_DTYPE

#undef MCO_KERNEL_FILE
#pragma GCC diagnostic pop
