# A project of its own, which knows Shoal only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(CompileAndRun LANGUAGES C CXX)

find_package(Shoal 0.1 REQUIRED COMPONENTS Compiler)

add_executable(compile-and-run CompileAndRun.c)
target_link_libraries(compile-and-run PRIVATE Shoal::Compiler Shoal::C)

add_executable(compile-module CompileModule.c)
target_link_libraries(compile-module PRIVATE Shoal::Compiler MLIRCAPIIR)
