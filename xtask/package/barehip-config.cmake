# find_package(barehip) gives:
#   barehip::hip5, barehip::hip6, barehip::hip7   libamdhip64 for that release of HIP, and barehip.h
#   barehip::hip                                  the same as barehip::hip@MAJOR@
#   barehip::barehip                              the command
if(TARGET barehip::hip)
  return()
endif()
get_filename_component(_barehip_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

foreach(_barehip_major @MAJORS@)
  add_library(barehip::hip${_barehip_major} SHARED IMPORTED)
  set_target_properties(barehip::hip${_barehip_major} PROPERTIES
    IMPORTED_LOCATION "${_barehip_prefix}/lib/libamdhip64.so.${_barehip_major}"
    IMPORTED_SONAME "libamdhip64.so.${_barehip_major}"
    INTERFACE_INCLUDE_DIRECTORIES "${_barehip_prefix}/include")
endforeach()

add_library(barehip::hip INTERFACE IMPORTED)
set_target_properties(barehip::hip PROPERTIES INTERFACE_LINK_LIBRARIES barehip::hip@MAJOR@)

add_executable(barehip::barehip IMPORTED)
set_target_properties(barehip::barehip PROPERTIES IMPORTED_LOCATION "${_barehip_prefix}/bin/barehip")
unset(_barehip_prefix)
