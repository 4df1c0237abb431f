# The test builds these against the installed package. This gives them compile commands, for
# clang-tidy and editors.
add_library(shoal-consumer OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/docs/examples/frontend/FrontEnd.cpp consumer/RunImage.cpp
  ${PROJECT_SOURCE_DIR}/docs/examples/capi/CompileAndRun.c
  ${PROJECT_SOURCE_DIR}/docs/examples/capi/CompileModule.c)
target_link_libraries(shoal-consumer PRIVATE ShoalCompiler)
