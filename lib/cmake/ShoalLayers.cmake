# A layer is a set of files, built as one target, that may use only the layers below it.

# shoal_add_layer(NAME FILES glob... [EXCLUDE regex] [DEPENDS layer...])
#
# Makes the object library Shoal<NAME>Layer of the sources and headers that the globs find, from
# the project's root and in all subfolders. A layer may also use what its DEPENDS use.
function(shoal_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCLUDE "FILES;DEPENDS")
  list(TRANSFORM arg_FILES PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${arg_FILES})
  list(FILTER files INCLUDE REGEX "\\.(h|cpp)$")
  if(arg_EXCLUDE)
    list(FILTER files EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  set(layers ${name})
  foreach(below ${arg_DEPENDS})
    get_target_property(its_layers Shoal${below}Layer SHOAL_LAYERS)
    list(APPEND layers ${its_layers})
  endforeach()
  list(REMOVE_DUPLICATES layers)

  add_library(Shoal${name}Layer OBJECT ${files})
  set_target_properties(Shoal${name}Layer PROPERTIES SHOAL_LAYERS "${layers}")
  target_include_directories(Shoal${name}Layer PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
  set_property(GLOBAL APPEND PROPERTY SHOAL_LAYERS ${name})
endfunction()

# shoal_add_objects(TARGET layer...): makes the code of the layers part of a library.
function(shoal_add_objects target)
  foreach(layer ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:Shoal${layer}Layer>)
  endforeach()
endfunction()
