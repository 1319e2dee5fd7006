# CANN finds each kernel by its operator's type: McoRopeQk is in mco_rope_qk.cpp.
npu_op_kernel_library(mco_kernels SRC_BASE ${CMAKE_CURRENT_SOURCE_DIR} TILING_LIBRARY cust_optiling)
npu_op_package_add(${vendor_name} LIBRARY mco_kernels)
