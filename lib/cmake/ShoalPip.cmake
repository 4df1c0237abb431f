# Prepares a build that pip has started. It comes before `project`, to choose the compiler.

# Each of Debian's packages that the build needs, and a file of it.
set(needs
  clang-22 /usr/bin/clang++-22
  lld-22 /usr/bin/ld.lld-22
  libclang-rt-22-dev /usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.builtins-x86_64.a
  llvm-22-dev /usr/lib/llvm-22/lib/cmake/llvm/LLVMConfig.cmake
  llvm-22-tools /usr/lib/llvm-22/bin/FileCheck
  libmlir-22-dev /usr/lib/llvm-22/lib/cmake/mlir/MLIRConfig.cmake
  mlir-22-tools /usr/lib/llvm-22/bin/mlir-tblgen
  liblld-22-dev /usr/lib/llvm-22/lib/cmake/lld/LLDConfig.cmake
  zlib1g-dev /usr/include/zlib.h
  libzstd-dev /usr/include/zstd.h
  nlohmann-json3-dev /usr/include/nlohmann/json.hpp
  libcsv-dev /usr/include/csv.h
  python3-dev ${Python_INCLUDE_DIR}/Python.h)

# Whoever names their own MLIR has chosen their own tools too.
if(NOT MLIR_DIR OR MLIR_DIR MATCHES "^/usr/lib/llvm-22/")
  set(missing "")
  while(needs)
    list(POP_FRONT needs package file)
    if(NOT EXISTS ${CMAKE_SYSROOT}${file})
      string(APPEND missing " ${package}")
    endif()
  endwhile()
  if(missing)
    message(FATAL_ERROR "building Shoal from source needs packages that this machine lacks. "
                        "On Debian 12, run:\n  sudo apt-get install${missing}\n"
                        "Elsewhere, install LLVM, MLIR and LLD 22 and set CMAKE_ARGS=-DMLIR_DIR=...")
  endif()
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
  add_link_options(-fuse-ld=lld-22)
endif()

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()
