# find_package(barehip) gives:
#   barehip::hip5, barehip::hip6, barehip::hip7   libamdhip64 for that release of HIP, and barehip.h
#   barehip::hip                                  the same as barehip::hip@MAJOR@
#   barehip::hsa                                  libhsa-runtime64, linked even if only MPI, UCX or RCCL calls it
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

# An installed prefix keeps the library apart, and an unpacked tarball has it in lib.
set(_barehip_hsa "${_barehip_prefix}/lib/@HSA_FOLDER@")
if(NOT EXISTS "${_barehip_hsa}")
  set(_barehip_hsa "${_barehip_prefix}/lib")
endif()
add_library(barehip::hsa INTERFACE IMPORTED)
set_target_properties(barehip::hsa PROPERTIES
  INTERFACE_LINK_DIRECTORIES "${_barehip_hsa}"
  INTERFACE_LINK_OPTIONS "LINKER:-rpath,${_barehip_hsa}"
  INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--no-as-needed,-l:libhsa-runtime64.so.1,--pop-state")
unset(_barehip_hsa)

add_executable(barehip::barehip IMPORTED)
set_target_properties(barehip::barehip PROPERTIES IMPORTED_LOCATION "${_barehip_prefix}/bin/barehip")
unset(_barehip_prefix)
