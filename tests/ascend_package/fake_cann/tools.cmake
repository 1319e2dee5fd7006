# The two targets that every CANN project has. FAKE_CANN_FAULT makes one of them go wrong.
set(fake_packager ${CMAKE_CURRENT_LIST_DIR}/packager.sh)

function(add_fake_targets)
  add_custom_target(binary COMMAND ${fake_packager} binary)
  add_custom_target(package COMMAND ${fake_packager} package
                    ${PROJECT_SOURCE_DIR} ${vendor_name} ${ASCEND_COMPUTE_UNIT})
endfunction()
