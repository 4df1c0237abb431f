/// \file
/// Compiles a program with the flags on the command line, and runs it on two
/// replicas, without a file.

#include "shoal/CAPI/Compiler.h"
#include "shoal/Runtime/Program.h"

#include <stdio.h>
#include <string.h>

static const char source[] =
    "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n"
    "  %sum = shoal.all_reduce add %x over <consecutive 2> : tensor<2xf32>\n"
    "  return %sum : tensor<2xf32>\n"
    "}\n";

struct Vector {
  _Alignas(256) float values[2];
};

static int run(struct ShoalProgram *program) {
  if (shoalReplicas(program) != 2) {
    fputs("expected --replicas=2\n", stderr);
    return 1;
  }
  struct Vector inputs[2] = {{{1, 2}}, {{30, 40}}}, sums[2];
  void *buffers[2][2];
  for (int replica = 0; replica < 2; ++replica) {
    buffers[replica][shoalArgument(program, 0)->buffer] = &inputs[replica];
    buffers[replica][shoalResult(program, 0)->buffer] = &sums[replica];
  }
  if (shoalRun(program, &buffers[0][0], 1) != 0) {
    fprintf(stderr, "%s\n", shoalLastError());
    return 1;
  }
  printf("%g %g\n", sums[0].values[0], sums[0].values[1]);
  return 0;
}

int main(int argc, const char **argv) {
  struct ShoalCompilation *compilation =
      shoalCompile(source, strlen(source), "sum.mlir", argv + (argc > 0));
  fputs(shoalDiagnostics(compilation), stderr);
  size_t size = 0;
  const char *file = shoalCompiledFile(compilation, &size);
  struct ShoalProgram *program = file ? shoalOpenBytes(file, size) : NULL;
  if (file && !program)
    fprintf(stderr, "%s\n", shoalLastError());
  shoalFreeCompilation(compilation);

  int status = program ? run(program) : 1;
  shoalClose(program);
  return status;
}
