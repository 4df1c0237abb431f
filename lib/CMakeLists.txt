add_subdirectory(Runtime)
if(NOT SHOAL_BUILD_COMPILER)
  return()
endif()

# The whole compiler is one shared library, which the tools share.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  Dialect/*.cpp Analysis/*.cpp Transforms/*.cpp Conversion/*.cpp Target/*.cpp Compiler/*.cpp)
add_library(ShoalCompiler SHARED ${sources})
add_dependencies(ShoalCompiler shoal-generated)
target_include_directories(ShoalCompiler SYSTEM PUBLIC
  ${MLIR_INCLUDE_DIRS} $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(ShoalCompiler PUBLIC ShoalRuntime MLIR LLVM)
target_link_options(ShoalCompiler PRIVATE LINKER:--no-undefined)
target_precompile_headers(ShoalCompiler PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>)
# The compiler's time is spent in MLIR and LLVM, so building it quickly matters more.
if(NOT CMAKE_BUILD_TYPE)
  target_compile_options(ShoalCompiler PRIVATE -O1)
endif()
include(Target/Link.cmake)

# The page that `--html` fills in is compiled in as text.
file(READ Compiler/Views/Page.html page)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/Page.inc CONTENT "R\"html(@page@)html\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Compiler/Views/Page.html)
