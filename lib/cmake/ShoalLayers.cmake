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

# Links the layer against nothing but those below it, so a call of code above it is an error.
function(shoal_check_links name)
  add_library(Shoal${name}Linked SHARED)
  set_target_properties(Shoal${name}Linked PROPERTIES
    LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/layers)
  get_target_property(below Shoal${name}Layer SHOAL_LAYERS)
  list(REMOVE_ITEM below ${name})
  list(TRANSFORM below REPLACE ".+" "Shoal\\0Linked")
  target_link_libraries(Shoal${name}Linked PRIVATE Shoal${name}Layer ${below})
  target_link_options(Shoal${name}Linked PRIVATE LINKER:--no-undefined,--exclude-libs=ALL)
  add_dependencies(shoal-check-layers Shoal${name}Linked)
endfunction()

# Makes the build fail if an include or a call points from a layer to one that it may not use, or
# if two headers define one name. Call it once, after the last layer.
function(shoal_check_layers)
  set(folder ${PROJECT_BINARY_DIR}/layers)
  add_custom_target(shoal-check-layers ALL DEPENDS ${folder}/includes.checked)
  get_property(names GLOBAL PROPERTY SHOAL_LAYERS)
  foreach(name ${names})
    get_target_property(files Shoal${name}Layer SOURCES)
    get_target_property(layers Shoal${name}Layer SHOAL_LAYERS)
    string(APPEND table "declare_layer(${name} \"${layers}\" \"${files}\")\n")
    list(APPEND all_files ${files})
    shoal_check_links(${name})
  endforeach()

  file(CONFIGURE OUTPUT ${folder}/Layers.cmake CONTENT "@table@" @ONLY)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ShoalCheckIncludes.cmake)
  add_custom_command(OUTPUT ${folder}/includes.checked
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DGENERATED=${PROJECT_BINARY_DIR}/include
            -DLAYERS=${folder}/Layers.cmake -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${folder}/includes.checked
    DEPENDS ${all_files} ${script} ${folder}/Layers.cmake
    COMMENT "Checking that includes point down the layers")

  # The linker would silently take one of two such definitions, but a compiler refuses them.
  list(FILTER all_files INCLUDE REGEX "\\.h$")
  list(TRANSFORM all_files REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${all_files})
  file(CONFIGURE OUTPUT ${folder}/AllHeaders.cpp CONTENT "@includes@" @ONLY)
  add_library(ShoalAllHeaders OBJECT ${folder}/AllHeaders.cpp)
  foreach(name ${names})
    target_include_directories(ShoalAllHeaders SYSTEM PRIVATE
      $<TARGET_PROPERTY:Shoal${name}Layer,INCLUDE_DIRECTORIES>)
  endforeach()
  if(TARGET shoal-generated)
    add_dependencies(ShoalAllHeaders shoal-generated)
  endif()
  add_dependencies(shoal-check-layers ShoalAllHeaders)
endfunction()
