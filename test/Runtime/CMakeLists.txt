find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *Test.cpp ../Support/*Test.cpp)
add_executable(shoal-runtime-tests ${sources})
target_include_directories(shoal-runtime-tests PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(shoal-runtime-tests PRIVATE ShoalRuntime GTest::gmock GTest::gtest_main)
# Compiling the tests takes longer than running them.
target_compile_options(shoal-runtime-tests PRIVATE -O0)
target_precompile_headers(shoal-runtime-tests PRIVATE <filesystem> <gmock/gmock.h> <thread>)
add_test(NAME runtime COMMAND shoal-runtime-tests)

add_library(shoal-counting-step MODULE Inputs/CountingStep.cpp)
target_compile_options(shoal-counting-step PRIVATE -fno-sanitize=all)
target_link_options(shoal-counting-step PRIVATE -nostdlib -fno-sanitize=all)
add_dependencies(shoal-runtime-tests shoal-counting-step)
set_source_files_properties(Image/LoadedCodeTest.cpp PROPERTIES
  COMPILE_DEFINITIONS SHOAL_COUNTING_STEP="$<TARGET_FILE:shoal-counting-step>")
