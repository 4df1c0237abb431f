find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_library(SHOAL_ZLIB libz.a REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/Runtime/(Program|Mpi/Abi/Binding).cpp$")
if(SHOAL_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/NoGpu\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/(Cuda|Nccl)/[^/]*$")
endif()
add_library(ShoalRuntime STATIC ${sources})
if(SHOAL_WITH_CUDA)
  target_link_libraries(ShoalRuntime PRIVATE $<BUILD_INTERFACE:ShoalCudaHeaders>)
endif()
target_compile_features(ShoalRuntime PUBLIC cxx_std_20)
target_include_directories(ShoalRuntime
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ShoalRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ShoalRuntime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# zlib is linked in, so that a deployed runtime needs only the C and C++ libraries. Its
# symbols stay hidden, as its code can be part of a shared library only then.
target_link_libraries(ShoalRuntime PRIVATE $<BUILD_INTERFACE:${SHOAL_ZLIB}>
  $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/shoal/libz.a>)
target_link_options(ShoalRuntime INTERFACE LINKER:--exclude-libs=libz.a)
set_source_files_properties(Tool/RunTool.cpp PROPERTIES
  COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")

# Each MPI has a binary interface of its own, and so a copy of the binding.
foreach(flavor ${SHOAL_MPI_FLAVORS})
  add_library(ShoalBinding${flavor} OBJECT Mpi/Abi/Binding.cpp)
  target_include_directories(ShoalBinding${flavor} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(ShoalBinding${flavor} SYSTEM PRIVATE ${SHOAL_${flavor}_INCLUDE_DIR})
  target_compile_definitions(ShoalBinding${flavor} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_sources(ShoalRuntime PRIVATE $<TARGET_OBJECTS:ShoalBinding${flavor}>)
  set_property(SOURCE Mpi/Open.cpp APPEND PROPERTY COMPILE_DEFINITIONS SHOAL_HAS_${flavor})
endforeach()

# libshoal.so, which exports the C interface and nothing else.
add_library(ShoalC SHARED Program.cpp)
set_target_properties(ShoalC PROPERTIES OUTPUT_NAME shoal SOVERSION 1)
add_library(Shoal::C ALIAS ShoalC)
target_include_directories(ShoalC INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(ShoalC PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ShoalC PRIVATE ShoalRuntime)
target_link_options(ShoalC PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Program.map)
# A process leaves its job of MPI when it exits, which may be after `dlclose`.
target_link_options(ShoalC PRIVATE LINKER:-z,nodelete)

# One source gives the fold kernels for three instruction sets. They round each
# product, so that a reduction has the same bits on every processor.
set_source_files_properties(Threads/Fold.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off")
set_source_files_properties(Threads/FoldAvx2.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-mavx2;-mf16c")
set_source_files_properties(Threads/FoldAvx512.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-mavx512f;-mavx512vl;-mavx512bw;-mavx512dq;-mf16c")

# Instrumented and unrolled, the kernels take many times as long to compile.
if(SHOAL_SANITIZER)
  set_property(SOURCE Cpu/MatmulKernels.cpp Threads/Fold.cpp Threads/FoldAvx2.cpp Threads/FoldAvx512.cpp
    APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()

# The built-in targets are target files like any other, compiled in as text.
set(targets "")
foreach(name cpu a100 h100 h200)
  file(READ Machine/${name}.json text)
  string(APPEND targets "{\"${name}\", R\"json(${text})json\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Machine/${name}.json)
endforeach()
file(CONFIGURE OUTPUT Machine/BuiltInTargets.inc CONTENT "@targets@" @ONLY)
set_source_files_properties(Machine/TargetFile.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/Machine)
