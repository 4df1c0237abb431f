add_library(shoal-test-functions MODULE Functions.cpp)
target_include_directories(shoal-test-functions PRIVATE ${PROJECT_SOURCE_DIR}/include)
