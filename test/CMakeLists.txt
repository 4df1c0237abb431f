add_subdirectory(Runtime)
add_subdirectory(Sim)
add_subdirectory(Gpu)
add_subdirectory(Mpi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT SHOAL_SANITIZER)
  add_subdirectory(Fuzz EXCLUDE_FROM_ALL)
endif()

if(SHOAL_BUILD_COMPILER)
  add_executable(shoal-emit Target/shoal-emit.cpp)
  target_link_libraries(shoal-emit PRIVATE ShoalCompiler)
  add_executable(shoal-each-pass Passes/shoal-each-pass.cpp)
  target_link_libraries(shoal-each-pass PRIVATE ShoalCompiler)

  add_subdirectory(Install)
  add_test(NAME reference COMMAND ${CMAKE_COMMAND} -DCHECK=ON ${SHOAL_REFERENCE})
  # Debian's lit needs Debian's Python, which its first line names.
  set(lit ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}
          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR})
  add_test(NAME lit COMMAND ${lit})
  add_custom_target(check-shoal COMMAND ${lit} COMMENT "Running the lit tests" USES_TERMINAL)
  add_dependencies(check-shoal shoal-opt shoal-run shoal-compile shoal-emit shoal-each-pass ShoalPlugin)
endif()
