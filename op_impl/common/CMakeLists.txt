# The operator package, for a CANN that ships the ASC CMake module, as CANN 9 does.
# `ms-custom-ops build-ascend` drives it. With an older CANN, that command replaces this file and the
# two below it by CANN's project template.
cmake_minimum_required(VERSION 3.16)
project(opp)
find_package(ASC REQUIRED HINTS
  ${ASCEND_CANN_PACKAGE_PATH}/lib64/cmake ${ASCEND_CANN_PACKAGE_PATH}/compiler/tikcpp/ascendc_kernel_cmake)

npu_op_package(${vendor_name} TYPE RUN CONFIG INSTALL_PATH ${CMAKE_BINARY_DIR})
add_subdirectory(op_host)
add_subdirectory(op_kernel)
