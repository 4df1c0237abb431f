# The compiler links each image itself, with lld and its own copy of LLVM's builtins.

find_package(LLD CONFIG QUIET HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
find_file(SHOAL_BUILTINS libclang_rt.builtins-x86_64.a
  PATHS ${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/lib/linux NO_DEFAULT_PATH)
if(NOT LLD_FOUND OR NOT SHOAL_BUILTINS)
  message(FATAL_ERROR "the compiler needs lld's libraries and compiler-rt: run tools/dev build, "
                      "or install liblld-22-dev and libclang-rt-22-dev")
endif()

target_link_libraries(ShoalCompiler PRIVATE $<BUILD_INTERFACE:lldELF>)
target_link_libraries(ShoalTargetLayer PRIVATE lldELF)
target_link_options(ShoalCompiler PRIVATE LINKER:--exclude-libs,liblldELF.a:liblldCommon.a)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/Cpu/Link.cpp PROPERTIES
  COMPILE_DEFINITIONS SHOAL_BUILTINS="${SHOAL_BUILTINS}"
  OBJECT_DEPENDS ${SHOAL_BUILTINS}
  SKIP_PRECOMPILE_HEADERS ON)

# Kernels for GPUs are linked with libdevice. This is one of the places where it is sought.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/Gpu/Libdevice.cpp PROPERTIES
  COMPILE_DEFINITIONS SHOAL_BUILD_TOOLKIT="$<$<BOOL:${SHOAL_CUDA_ROOT}>:${SHOAL_CUDA_ROOT}>"
  SKIP_PRECOMPILE_HEADERS ON)
