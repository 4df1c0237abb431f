# Finds the headers of Open MPI and MPICH. The libraries are opened at run time, so
# one build serves both, and runs where there is neither.
#
#   SHOAL_WITH_MPI             Whether to look for them.
#   SHOAL_OPENMPI_INCLUDE_DIR  The folder of Open MPI's mpi.h, if it is found.
#   SHOAL_MPICH_INCLUDE_DIR    The same for MPICH, or a library with its binary interface.
#   SHOAL_MPI_FLAVORS          Those of OPENMPI and MPICH that were found.

option(SHOAL_WITH_MPI "Build the MPI back end, for each MPI whose header is found" ON)

# FindMPI knows one library a project, and every one calls its header mpi.h.
function(shoal_is_wanted_mpi result folder)
  file(STRINGS ${folder}/mpi.h line REGEX "^#define +${wanted_macro} ")
  if(NOT line)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# On a cluster, the compiler wrapper on the path is beside the headers to use.
function(shoal_find_mpi flavor folder wanted_macro)
  find_program(wrapper mpicc NO_CACHE)
  cmake_path(GET wrapper PARENT_PATH programs)
  find_path(SHOAL_${flavor}_INCLUDE_DIR mpi.h
    HINTS ${MPI_HOME}/include $ENV{MPI_HOME}/include ${programs}/../include
    PATH_SUFFIXES ${folder} ${folder}-${CMAKE_SYSTEM_PROCESSOR}
    VALIDATOR shoal_is_wanted_mpi)
  if(SHOAL_${flavor}_INCLUDE_DIR)
    set(SHOAL_MPI_FLAVORS ${SHOAL_MPI_FLAVORS} ${flavor} PARENT_SCOPE)
  endif()
endfunction()

set(SHOAL_MPI_FLAVORS "")
if(SHOAL_WITH_MPI)
  shoal_find_mpi(OPENMPI openmpi OPEN_MPI)
  shoal_find_mpi(MPICH mpich MPICH_NUMVERSION)
endif()
