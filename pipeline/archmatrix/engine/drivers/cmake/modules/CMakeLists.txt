# The project that archmatrix supplies where the source folder has none: one shared library of all the kernels.
cmake_minimum_required(VERSION 4.1)
project(kernels LANGUAGES ${ARCHMATRIX_LANGUAGES})
include(Archmatrix)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
foreach(prefix IN LISTS ARCHMATRIX_DEPENDENCY_PREFIXES)
  include_directories("${prefix}/include")
  link_directories("${prefix}/lib")
endforeach()

add_library(archmatrix_library SHARED)
set_target_properties(archmatrix_library PROPERTIES OUTPUT_NAME "${ARCHMATRIX_PROJECT}")
archmatrix_add_kernels(archmatrix_library)

foreach(program IN LISTS ARCHMATRIX_PROGRAMS)
  add_executable(archmatrix.${program} ${ARCHMATRIX_${program}_SOURCES})
  set_target_properties(archmatrix.${program} PROPERTIES OUTPUT_NAME "${ARCHMATRIX_${program}_NAME}")
  _archmatrix_compile(archmatrix.${program} ${program})
  target_link_libraries(archmatrix.${program} PRIVATE archmatrix_library ${ARCHMATRIX_${program}_LINK})
endforeach()
