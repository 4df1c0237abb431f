# The native halves of the benchmarks. Each is driven by the script of its name.

find_library(XSMM_LIBRARY xsmm REQUIRED)
find_library(XSMM_NOBLAS_LIBRARY xsmmnoblas REQUIRED)
add_library(shoal-bench-matmul MODULE matmul.cpp)
target_include_directories(shoal-bench-matmul PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(shoal-bench-matmul PRIVATE ShoalRuntime ${XSMM_LIBRARY} ${XSMM_NOBLAS_LIBRARY})

add_executable(shoal-bench-floor collectives_floor.cpp)
target_compile_options(shoal-bench-floor PRIVATE -O3 -march=native)
target_link_libraries(shoal-bench-floor PRIVATE ShoalRuntime)

# FindMPI knows one library a project, and this benchmark needs both. Debian's
# plain libmpi may be either, so each is looked for in its own folder first.
function(shoal_add_mpi_peer name library)
  find_path(${name}_INCLUDE_DIR ${name}/mpi.h REQUIRED)
  find_library(${name}_LIBRARY ${library} PATH_SUFFIXES ${name}/lib REQUIRED)
  add_executable(shoal-bench-${name} collectives_mpi.cpp)
  target_include_directories(shoal-bench-${name} SYSTEM PRIVATE ${${name}_INCLUDE_DIR}/${name})
  target_compile_definitions(shoal-bench-${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(shoal-bench-${name} PRIVATE ShoalRuntime ${${name}_LIBRARY})
endfunction()
shoal_add_mpi_peer(openmpi mpi)
shoal_add_mpi_peer(mpich mpich)
