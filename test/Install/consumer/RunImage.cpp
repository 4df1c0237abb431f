/// \file
/// Runs a compiled file from one input to one output.

#include "shoal/Runtime/Runner.h"

int main(int argc, char **argv) {
  if (argc != 4)
    return 1;
  shoal::runtime::RunOptions options;
  options.inputs = {argv[2]};
  options.outputs = {argv[3]};
  shoal::runtime::run(shoal::runtime::readImage(argv[1]), options);
  return 0;
}
