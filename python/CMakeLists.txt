# The extension module `shoal._native`. A wheel also holds the compiler and the tools.

if(NOT SHOAL_BUILD_COMPILER)
  message(FATAL_ERROR "SHOAL_BUILD_PYTHON needs SHOAL_BUILD_COMPILER")
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(ShoalPython NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN shoal ${sources})
set_target_properties(ShoalPython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(ShoalPython PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(ShoalPython PRIVATE ShoalCompiler)
# The cache of compiled programs tells builds apart by this.
target_link_options(ShoalCompiler PRIVATE LINKER:--build-id)

if(SKBUILD)
  get_directory_property(tools DIRECTORY ${PROJECT_SOURCE_DIR}/tools BUILDSYSTEM_TARGETS)
  set_target_properties(ShoalPython ShoalCompiler ${tools} PROPERTIES
    INSTALL_RPATH "$ORIGIN;$ORIGIN/_tools" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ShoalPython DESTINATION shoal)
  install(TARGETS ShoalCompiler ${tools} DESTINATION shoal/_tools)
  foreach(tool ${tools})
    install(PROGRAMS start_tool.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${tool})
  endforeach()
endif()
