# A project of its own, which knows Shoal only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(FrontEnd LANGUAGES CXX)

find_package(Shoal 0.1 REQUIRED COMPONENTS Compiler)

add_executable(front-end FrontEnd.cpp)
target_link_libraries(front-end PRIVATE Shoal::Compiler)
