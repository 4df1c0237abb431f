# Language level, warnings and output folders, for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Without a build type: optimized, with assertions.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra)

if(SHOAL_SANITIZER)
  if(SHOAL_BUILD_COMPILER)
    message(FATAL_ERROR "SHOAL_SANITIZER needs -DSHOAL_BUILD_COMPILER=OFF, "
                        "because the MLIR libraries are not instrumented")
  endif()
  add_compile_options(-O1 -g1 -fsanitize=${SHOAL_SANITIZER} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SHOAL_SANITIZER})
endif()
