# Finds LLVM and MLIR, and runs TableGen.

find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "the compiler needs LLVM and MLIR 22: run tools/dev build, "
                      "or set MLIR_DIR, or pass -DSHOAL_BUILD_COMPILER=OFF")
endif()
find_program(SHOAL_TBLGEN mlir-tblgen PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

file(GLOB_RECURSE SHOAL_TD_FILES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.td)
add_custom_target(shoal-generated)

# Makes `output`, below the current binary folder, from `input` with the flags that follow.
# An output that comes out the same keeps its date, so nothing is compiled again.
function(shoal_tablegen input output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${SHOAL_TBLGEN} ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${input} -o ${path}
            --write-if-changed -I ${PROJECT_SOURCE_DIR}/include
            "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
    DEPENDS ${SHOAL_TD_FILES}
    COMMAND_EXPAND_LISTS VERBATIM)
  string(MAKE_C_IDENTIFIER shoal_${output} target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(shoal-generated ${target})
endfunction()
