# Installs the tools, and the libraries as a package for `find_package(Shoal)`.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Shoal)

# Installs the library Shoal<part> as Shoal::<part>.
function(shoal_install_library part)
  set_target_properties(Shoal${part} PROPERTIES EXPORT_NAME ${part})
  install(TARGETS Shoal${part} EXPORT Shoal${part}Targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT Shoal${part}Targets NAMESPACE Shoal:: DESTINATION ${package_folder})
endfunction()

shoal_install_library(Runtime)
install(FILES ${SHOAL_ZLIB} DESTINATION ${CMAKE_INSTALL_LIBDIR}/shoal)
shoal_install_library(C)
get_directory_property(tools DIRECTORY tools BUILDSYSTEM_TARGETS)
install(TARGETS ${tools})

if(SHOAL_BUILD_COMPILER)
  shoal_install_library(Compiler)
  install(TARGETS ShoalPlugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  set_target_properties(ShoalPlugin PROPERTIES INSTALL_RPATH $ORIGIN)
  install(DIRECTORY include/shoal ${PROJECT_BINARY_DIR}/include/shoal TYPE INCLUDE
          FILES_MATCHING PATTERN *.h PATTERN *.td PATTERN *.h.inc
          PATTERN CMakeFiles EXCLUDE PATTERN docs EXCLUDE)
  # The prefix may move; MLIR's libraries are looked for where they were linked.
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${tools} PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  set_target_properties(ShoalCompiler ShoalPlugin ${tools} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  install(DIRECTORY include/shoal/Runtime include/shoal/Support
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shoal)
endif()

configure_package_config_file(
  ${CMAKE_CURRENT_LIST_DIR}/ShoalConfig.cmake.in package/ShoalConfig.cmake
  INSTALL_DESTINATION ${package_folder} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/ShoalConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})
