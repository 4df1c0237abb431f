# The fuzzers compile the readers of users' files again, with instrumentation.
find_package(nlohmann_json 3.10 REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
set(runtime ${PROJECT_SOURCE_DIR}/lib/Runtime)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib ${PROJECT_BINARY_DIR}/lib/Runtime/Machine)
link_libraries(nlohmann_json::nlohmann_json ${SHOAL_ZLIB})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined,fuzzer)

set(common Image/ElementType.cpp Image/Shape.cpp
  Array/ArraySource.cpp Array/Conversion.cpp Array/ElementText.cpp Array/PieceMap.cpp
  Array/NarrowFloat.cpp Array/Rows.cpp Image/Layout.cpp)
list(TRANSFORM common PREPEND ${runtime}/)
add_library(fuzz-common OBJECT Fuzz.cpp ${common} ${PROJECT_SOURCE_DIR}/lib/Support/Descriptor.cpp)
add_custom_target(shoal-fuzzers)

# add_fuzzer(NAME MAIN SOURCE...), where the sources are the runtime's.
function(add_fuzzer name main)
  list(TRANSFORM ARGN PREPEND ${runtime}/)
  add_executable(fuzz-${name} ${main} ${ARGN})
  target_link_libraries(fuzz-${name} fuzz-common)
  add_dependencies(shoal-fuzzers fuzz-${name})
endfunction()

add_fuzzer(npy NpyFuzzer.cpp Formats/Npy.cpp)
add_fuzzer(safetensors SafetensorsFuzzer.cpp Formats/Safetensors.cpp)
add_fuzzer(archive ArchiveFuzzer.cpp
  Formats/Archive.cpp Formats/Npy.cpp Formats/Safetensors.cpp Formats/Zip.cpp)
add_fuzzer(target TargetFuzzer.cpp Machine/CallTimes.cpp Machine/TargetFile.cpp)
# It asks which back ends there are.
target_link_libraries(fuzz-target ShoalRuntime)
add_fuzzer(compiled-file CompiledFileFuzzer.cpp
  Image/CompiledFile.cpp Image/ManifestJson.cpp Image/VerifyManifest.cpp)

if(SHOAL_BUILD_COMPILER)
  set(tool ${PROJECT_SOURCE_DIR}/tools/target)
  add_fuzzer(timings TimingsFuzzer.cpp)
  target_sources(fuzz-timings PRIVATE ${tool}/Csv.cpp ${tool}/Table.cpp ${tool}/TimingFiles.cpp)
  target_include_directories(fuzz-timings PRIVATE ${tool})
  target_link_libraries(fuzz-timings ${SHOAL_LIBCSV})
endif()
