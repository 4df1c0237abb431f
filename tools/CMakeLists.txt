add_executable(shoal-exec shoal-exec.cpp)
target_link_libraries(shoal-exec PRIVATE ShoalRuntime)

if(SHOAL_BUILD_COMPILER)
  foreach(tool shoal-opt shoal-run shoal-compile shoal-lsp-server)
    add_executable(${tool} ${tool}.cpp)
    target_link_libraries(${tool} PRIVATE ShoalCompiler)
  endforeach()
endif()

if(SHOAL_WITH_CUDA AND SHOAL_BUILD_COMPILER AND SHOAL_BUILD_TESTS)
  add_subdirectory(gpu_check)
endif()

if(SHOAL_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
