find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shoal-runtime-tests ${sources})
target_include_directories(shoal-runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(shoal-runtime-tests PRIVATE ShoalRuntime GTest::gmock GTest::gtest_main)
add_test(NAME runtime COMMAND shoal-runtime-tests)
