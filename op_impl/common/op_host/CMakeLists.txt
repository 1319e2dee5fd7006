# build-ascend puts the tiling structs in op_kernel, and the rest of tiling/ in this folder.
set(kernel_dir ${PROJECT_SOURCE_DIR}/op_kernel)
include_directories(${kernel_dir})

file(GLOB definitions ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
npu_op_code_gen(SRC ${definitions} PACKAGE ${vendor_name} COMPILE_OPTIONS -I${kernel_dir}
                OUT_DIR ${ASCEND_AUTOGEN_PATH})
file(GLOB generated_calls ${ASCEND_AUTOGEN_PATH}/aclnn_*.cpp)

npu_op_library(cust_opapi ACLNN ${generated_calls})
npu_op_library(cust_op_proto GRAPH ${definitions} ${ASCEND_AUTOGEN_PATH}/op_proto.cc)
npu_op_library(cust_optiling TILING ${definitions})
npu_op_package_add(${vendor_name} LIBRARY cust_opapi cust_op_proto cust_optiling)
