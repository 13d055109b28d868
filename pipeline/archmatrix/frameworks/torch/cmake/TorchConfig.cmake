# What find_package(Torch) finds in a build with `torch:`. It leaves behind the targets, variables
# and flags that torch's own package does. That one asks for libraries that compiling does without,
# and for a whole torch. The ARCHMATRIX_TORCH_ variables come from cmake_package.py.

if(NOT ARCHMATRIX_TORCH_ROOT)
  set(Torch_FOUND FALSE)
  set(Torch_NOT_FOUND_MESSAGE "This package works only in a tree that archmatrix configures.")
  return()
endif()

if(ARCHMATRIX_TORCH_LANGUAGE)
  enable_language(${ARCHMATRIX_TORCH_LANGUAGE})
endif()

set(TORCH_FOUND TRUE)
set(TORCH_INSTALL_PREFIX "${ARCHMATRIX_TORCH_ROOT}")
set(TORCH_INCLUDE_DIRS ${ARCHMATRIX_TORCH_INCLUDE_DIRS})
set(TORCH_CXX_FLAGS "${ARCHMATRIX_TORCH_CXX_FLAGS}")
set(TORCH_LIBRARY "${TORCH_INSTALL_PREFIX}/lib/libtorch.so")
set(TORCH_LIBRARIES torch)

if(NOT TARGET torch)
  add_library(archmatrix::torch_headers INTERFACE IMPORTED)
  target_include_directories(archmatrix::torch_headers INTERFACE
    ${TORCH_INCLUDE_DIRS}
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}
    ${ARCHMATRIX_TORCH_VENDOR_INCLUDE_DIRS})
  target_compile_definitions(archmatrix::torch_headers INTERFACE ${ARCHMATRIX_TORCH_MACROS})
  target_compile_options(archmatrix::torch_headers INTERFACE ${ARCHMATRIX_TORCH_OPTIONS})
  target_link_options(archmatrix::torch_headers INTERFACE "-L${TORCH_INSTALL_PREFIX}/lib")

  foreach(_name IN LISTS ARCHMATRIX_TORCH_LIBRARIES ITEMS torch)
    add_library(${_name} SHARED IMPORTED)
    set_property(TARGET ${_name}
      PROPERTY IMPORTED_LOCATION "${TORCH_INSTALL_PREFIX}/lib/lib${_name}.so")
    target_link_libraries(${_name} INTERFACE archmatrix::torch_headers)
  endforeach()
  # libtorch has no code. It brings the libraries of whichever flavour is installed, so it must
  # never be dropped.
  target_link_libraries(torch INTERFACE
    ${ARCHMATRIX_TORCH_LIBRARIES} "-Wl,--push-state,--no-as-needed,-ltorch,--pop-state")
  add_library(torch_library INTERFACE IMPORTED)
  target_link_libraries(torch_library INTERFACE torch)
endif()

# The project that archmatrix supplies goes by torch's builder instead: see builder_flags.py.
if(ARCHMATRIX_LANGUAGES)
  return()
endif()

target_compile_features(archmatrix::torch_headers INTERFACE ${ARCHMATRIX_TORCH_FEATURES})
target_compile_definitions(torch INTERFACE ${ARCHMATRIX_TORCH_PACKAGE_MACROS})
if(ARCHMATRIX_TORCH_LANGUAGE)
  include("${CMAKE_CURRENT_LIST_DIR}/${ARCHMATRIX_TORCH_LANGUAGE}.cmake" OPTIONAL)
endif()
