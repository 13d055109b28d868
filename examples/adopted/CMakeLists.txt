cmake_minimum_required(VERSION 3.25)
project(Adopted VERSION 1.0 LANGUAGES CXX)

set(ADOPTED_GPU "" CACHE STRING "CUDA, HIP, or empty for the CPU")
set(ADOPTED_LABEL "unlabelled" CACHE STRING "What adopted_label() returns")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Bounds REQUIRED)

# Into the source tree, as many projects do: two builds at once would overwrite each other's.
configure_file(src/build_info.h.in "${PROJECT_SOURCE_DIR}/src/build_info.h")

add_library(adopted SHARED src/api.cpp)
if(ADOPTED_GPU)
  enable_language(${ADOPTED_GPU})
  add_library(adopted_kernels STATIC src/scale.cu src/clamp.cu)
  set_source_files_properties(src/scale.cu src/clamp.cu PROPERTIES LANGUAGE ${ADOPTED_GPU})
else()
  add_library(adopted_kernels STATIC src/scale.cpp)
endif()

# The kernel in scale.cu calls a device function in clamp.cu.
if(ADOPTED_GPU STREQUAL "CUDA")
  set_target_properties(adopted_kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
elseif(ADOPTED_GPU STREQUAL "HIP")
  target_compile_options(adopted_kernels PRIVATE -fgpu-rdc)
  target_link_options(adopted PRIVATE -fgpu-rdc --hip-link)
endif()

target_include_directories(adopted PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(adopted PRIVATE adopted_kernels Bounds::bounds)
set_target_properties(adopted PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

enable_testing()
add_executable(selfcheck tests/selfcheck.cpp)
target_link_libraries(selfcheck PRIVATE adopted)
add_test(NAME selfcheck COMMAND selfcheck)

install(TARGETS adopted EXPORT Adopted INCLUDES DESTINATION include)
install(TARGETS adopted_kernels)
install(FILES include/adopted.h TYPE INCLUDE)
install(EXPORT Adopted FILE AdoptedConfig.cmake NAMESPACE Adopted:: DESTINATION lib/cmake/Adopted)
