# Stands in for CANN 9's module. It preprocesses op_host, which tests the include paths.
include(${CMAKE_CURRENT_LIST_DIR}/tools.cmake)

function(npu_op_package)
  add_fake_targets()
endfunction()

function(npu_op_code_gen)
  cmake_parse_arguments(GIVEN "" "PACKAGE;OUT_DIR" "SRC;COMPILE_OPTIONS" ${ARGN})
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E ${GIVEN_COMPILE_OPTIONS} ${GIVEN_SRC} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "op_host does not compile")
  endif()
endfunction()

function(npu_op_library)
endfunction()
function(npu_op_kernel_library)
endfunction()
function(npu_op_package_add)
endfunction()
