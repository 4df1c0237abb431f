#include "shoal/Target/Emit.h"
#include "Cpu/Link.h"
#include "Cpu/Object.h"
#include "shoal/Target/Passes.h"

#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

namespace mlir::shoal {

static LogicalResult convertToLlvmDialect(ModuleOp module, const Cpu &cpu) {
  PassManager passes(module.getContext());
  // That would add a quarter to the time. Tests verify after each pass.
  passes.enableVerifier(false);
  passes.addPass(createCheckLoweredPass());
  passes.addPass(createFindMatmulsPass());
  passes.addPass(createOutlineCpuKernelsPass());
  passes.addPass(createEmbedConstantsPass());
  passes.addPass(createCallRuntimePass());
  passes.addPass(createExpandMathPass(
      {.approximate = llvm::is_contained(cpu.features, "fma")}));
  passes.addPass(createLowerBuffersPass());
  passes.addPass(createConvertToCpuLlvmPass());
  return passes.run(module);
}

FailureOr<std::string> emitCode(ModuleOp lowered, const Cpu &cpu) {
  MLIRContext *context = lowered.getContext();
  registerBuiltinDialectTranslation(*context);
  registerLLVMDialectTranslation(*context);
  if (failed(convertToLlvmDialect(lowered, cpu)))
    return failure();

  OwningOpRef<ModuleOp> kernels = *lowered.getOps<ModuleOp>().begin();
  kernels->getOperation()->remove();
  SmallVector<std::pair<ModuleOp, Effort>> parts = {{lowered, Effort::Quick}};
  if (!kernels->getBody()->empty())
    parts.emplace_back(*kernels, Effort::Vectorize);
  SmallVector<std::string> objects(parts.size());
  auto compile = [&](size_t i) {
    FailureOr<std::string> object =
        compileObject(parts[i].first, cpu, parts[i].second);
    if (succeeded(object))
      objects[i] = std::move(*object);
    return LogicalResult(object);
  };
  if (failed(failableParallelForEachN(context, 0, parts.size(), compile)))
    return failure();

  llvm::Expected<std::string> image = link(objects);
  if (!image)
    return emitError(lowered.getLoc())
           << "cannot link the program's code: " << toString(image.takeError());
  return std::move(*image);
}

} // namespace mlir::shoal
