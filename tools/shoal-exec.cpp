/// \file
/// Runs a compiled file. It links neither LLVM nor MLIR.

#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Runner.h"

using namespace shoal::runtime;

int main(int argc, char **argv) {
  RunOptions options;
  Tool tool{"shoal-exec", "Runs a program that shoal-compile has compiled.",
            describeOptions(options), [&](const std::string &file) {
              Image image = readImage(file);
              try {
                run(image, options);
              } catch (const Error &error) {
                fail(file, ": ", error.what());
              }
            }};
  return runTool(tool, argc, argv);
}
