# A project of its own, which knows Shoal only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

find_package(Shoal 0.1 REQUIRED)

add_executable(run-image RunImage.cpp)
target_link_libraries(run-image PRIVATE Shoal::Runtime)
