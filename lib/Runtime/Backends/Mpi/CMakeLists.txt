shoal_add_backend(EXCLUDE /Abi/ DEPENDS Cpu)

# Each MPI has a binary interface of its own, and so a copy of the binding.
foreach(flavor ${SHOAL_MPI_FLAVORS})
  add_library(ShoalBinding${flavor} OBJECT Abi/Binding.cpp)
  target_include_directories(ShoalBinding${flavor} PRIVATE ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(ShoalBinding${flavor} SYSTEM PRIVATE ${SHOAL_${flavor}_INCLUDE_DIR})
  target_compile_definitions(ShoalBinding${flavor} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_sources(ShoalRuntime PRIVATE $<TARGET_OBJECTS:ShoalBinding${flavor}>)
  target_sources(ShoalMpiBackendLayer INTERFACE $<TARGET_OBJECTS:ShoalBinding${flavor}>)
  set_property(SOURCE Open.cpp APPEND PROPERTY COMPILE_DEFINITIONS SHOAL_HAS_${flavor})
endforeach()
