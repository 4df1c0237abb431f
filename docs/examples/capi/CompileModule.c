/// \file
/// Makes a module with MLIR's C interface from the text in the first argument,
/// compiles it with the flags that follow, and writes the compiled file to
/// standard output.

#include "shoal/CAPI/IR.h"

#include <stdio.h>

int main(int argc, const char **argv) {
  if (argc < 2)
    return 1;
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  shoalRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);

  // A real front end would make its ops with `mlirOperationCreate`.
  MlirModule module =
      mlirModuleCreateParse(context, mlirStringRefCreateFromCString(argv[1]));
  struct ShoalCompilation *compilation = shoalCompileModule(module, argv + 2);
  if (!mlirModuleIsNull(module))
    mlirModuleDestroy(module);
  mlirContextDestroy(context);

  fputs(shoalDiagnostics(compilation), stderr);
  size_t size = 0;
  const char *file = shoalCompiledFile(compilation, &size);
  bool written = file && fwrite(file, 1, size, stdout) == size;
  shoalFreeCompilation(compilation);
  return !written;
}
