find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ShoalRuntime STATIC ${sources})
target_compile_features(ShoalRuntime PUBLIC cxx_std_20)
target_include_directories(ShoalRuntime
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ShoalRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
