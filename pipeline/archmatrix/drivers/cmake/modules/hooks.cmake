# Loaded into every project through CMAKE_PROJECT_TOP_LEVEL_INCLUDES. It acts once the project has
# declared all its targets, so that nothing the project sets can displace our launcher.

function(_archmatrix_chain target property language rule)
  get_property(theirs TARGET "${target}" PROPERTY "${property}")
  if(NOT theirs)
    set(theirs ${${rule}})
  endif()
  set_property(TARGET "${target}" PROPERTY "${property}"
    ${ARCHMATRIX_LAUNCHER} "${language}" ${theirs} --)
endfunction()

function(_archmatrix_adopt directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET "${target}" PROPERTY TYPE)
    if(type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
      continue()
    endif()
    foreach(language IN ITEMS C CXX CUDA HIP)
      _archmatrix_chain("${target}" ${language}_COMPILER_LAUNCHER ${language} RULE_LAUNCH_COMPILE)
      _archmatrix_chain("${target}" ${language}_LINKER_LAUNCHER LINK RULE_LAUNCH_LINK)
    endforeach()
    # Entries can be cut from a binary's search path after the link, but not added.
    set_property(TARGET "${target}" APPEND PROPERTY BUILD_RPATH "$ORIGIN" "$ORIGIN/../lib")
    set_property(TARGET "${target}" APPEND PROPERTY INSTALL_RPATH "$ORIGIN" "$ORIGIN/../lib")
  endforeach()
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _archmatrix_adopt("${child}")
  endforeach()
endfunction()

function(_archmatrix_finish)
  # The old way to turn ccache on would put it in front of our launcher, so it moves behind it.
  foreach(rule IN ITEMS RULE_LAUNCH_COMPILE RULE_LAUNCH_LINK)
    get_property(command GLOBAL PROPERTY ${rule})
    separate_arguments(${rule} UNIX_COMMAND "${command}")
    set_property(GLOBAL PROPERTY ${rule})
  endforeach()
  _archmatrix_adopt("${CMAKE_SOURCE_DIR}")
endfunction()

# Deferred twice, to come after the calls that the project defers.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}"
  CALL cmake_language DEFER CALL _archmatrix_finish)
