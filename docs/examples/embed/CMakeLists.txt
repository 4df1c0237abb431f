# In a project of your own, start with find_package(Shoal) and link Shoal::C.
add_library(example-scale MODULE Scale.cpp)
target_link_libraries(example-scale PRIVATE Shoal::C)

add_executable(example-embed Main.cpp Scale.cpp)
target_link_libraries(example-embed PRIVATE Shoal::C)
