# The native halves of the benchmarks. Each is driven by the script of its name.

find_library(XSMM_LIBRARY xsmm REQUIRED)
find_library(XSMM_NOBLAS_LIBRARY xsmmnoblas REQUIRED)
add_library(shoal-bench-matmul MODULE matmul.cpp)
target_include_directories(shoal-bench-matmul PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(shoal-bench-matmul PRIVATE ShoalRuntime ${XSMM_LIBRARY} ${XSMM_NOBLAS_LIBRARY})
