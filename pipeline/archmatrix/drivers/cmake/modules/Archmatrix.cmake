# The matrix's kernels for this build, after `include(Archmatrix)`:
#
#   ARCHMATRIX_KERNELS              their names, less those that `floors`, `targets` or `archs`
#                                   leave out
#   ARCHMATRIX_<kernel>_SOURCES     one kernel's files
#   archmatrix_add_kernels(target)  compiles them all, with their flags and archs, into a library
#                                   or an executable
#   ARCHMATRIX_MODULES              the names of the modules that this build has
#   archmatrix_add_kernels(target MODULE <name>)
#                                   compiles only that module's sources and kernels

include("${CMAKE_BINARY_DIR}/archmatrix/kernels.cmake")

if(ARCHMATRIX_TORCH_ROOT)
  find_package(Torch REQUIRED)
endif()

function(_archmatrix_set_properties target name)
  if(ARCHMATRIX_${name}_PROPERTIES)
    set_target_properties(${target} PROPERTIES ${ARCHMATRIX_${name}_PROPERTIES})
  endif()
endfunction()

function(_archmatrix_compile target unit)
  set(prefix "ARCHMATRIX_${unit}")
  _archmatrix_set_properties(${target} ${unit})
  if(${prefix}_DEVICE_SOURCES)
    set_source_files_properties(${${prefix}_DEVICE_SOURCES}
      PROPERTIES LANGUAGE ${ARCHMATRIX_LANGUAGE})
  endif()
  target_include_directories(${target} PRIVATE ${${prefix}_INCLUDE_DIRS})
  target_include_directories(${target} SYSTEM PRIVATE
    ${ARCHMATRIX_SYSTEM_INCLUDE_DIRS} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(${target} PRIVATE "${${prefix}_OPTIONS}")
  if(ARCHMATRIX_TORCH_ROOT)
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES archmatrix::torch_headers)
  endif()
  if(${prefix}_ARCHITECTURES)
    set_property(TARGET ${target}
      PROPERTY ${ARCHMATRIX_LANGUAGE}_ARCHITECTURES ${${prefix}_ARCHITECTURES})
  endif()
endfunction()

function(_archmatrix_link target unit)
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${ARCHMATRIX_${unit}_LINK})
  if(NOT ARCHMATRIX_${unit}_NEEDS_DEVICE_LINK)
    return()
  elseif(ARCHMATRIX_LANGUAGE STREQUAL "CUDA")
    set_property(TARGET ${target} PROPERTY CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  else()
    target_link_options(${target} PRIVATE -fgpu-rdc)
  endif()
endfunction()

function(_archmatrix_add_units target)
  foreach(unit IN LISTS ARGN)
    set(objects "archmatrix.${unit}")
    if(ARCHMATRIX_${unit}_SOURCES AND NOT TARGET ${objects})
      add_library(${objects} OBJECT ${ARCHMATRIX_${unit}_SOURCES})
      set_property(TARGET ${objects} PROPERTY POSITION_INDEPENDENT_CODE ON)
      _archmatrix_compile(${objects} ${unit})
      # Whatever the project gives its own target holds for the kernels too.
      target_include_directories(${objects} PRIVATE
        "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
      target_compile_definitions(${objects} PRIVATE
        "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
    endif()
    if(TARGET ${objects})
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
    endif()
    _archmatrix_link(${target} ${unit})
  endforeach()
endfunction()

function(archmatrix_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" MODULE "")
  if(NOT given_MODULE)
    _archmatrix_add_units(${target} ${ARCHMATRIX_KERNELS} ${ARCHMATRIX_SUPPORT})
  elseif(given_MODULE IN_LIST ARCHMATRIX_MODULES)
    set(binary "archmatrix.+module.${given_MODULE}")
    _archmatrix_set_properties(${target} ${binary})
    _archmatrix_add_units(${target} ${ARCHMATRIX_${binary}_UNITS})
  else()
    message(FATAL_ERROR "This build has no module ${given_MODULE}. Look in ARCHMATRIX_MODULES first.")
  endif()
endfunction()
