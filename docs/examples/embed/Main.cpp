/// \file
/// Takes three steps of the compiled scale.mlir, on this program's own memory.

#include "shoal/Runtime/Program.h"

#include <cstdio>

extern "C" int scale(const ShoalInvocation *call);

namespace {
struct alignas(256) Vector {
  float values[4];
};
} // namespace

int main(int, char **argv) {
  Vector totals[2] = {}, inputs[2] = {{{1, 2, 3, 4}}, {{5, 6, 7, 8}}};
  ShoalProgram *program = shoalOpen(argv[1]);
  if (!program) {
    std::fprintf(stderr, "%s\n", shoalLastError());
    return 1;
  }

  void *buffers[2][2];
  for (int replica = 0; replica < 2; ++replica) {
    buffers[replica][shoalArgument(program, 0)->buffer] = &totals[replica];
    buffers[replica][shoalArgument(program, 1)->buffer] = &inputs[replica];
  }
  bool failed = shoalBind(program, "scale", scale) != 0 ||
                shoalRun(program, &buffers[0][0], 3) != 0;
  if (failed)
    std::fprintf(stderr, "%s\n", shoalLastError());
  else
    for (float total : totals[0].values)
      std::printf("%g\n", total);
  shoalClose(program);
  return failed;
}
