#include "shoal/Target/Emit.h"
#include "Cpu/Link.h"
#include "Cpu/Object.h"
#include "Gpu/GpuCode.h"
#include "Gpu/Ptx.h"
#include "shoal/Target/Passes.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace mlir::shoal {

static LogicalResult run(ModuleOp module,
                         function_ref<void(PassManager &)> addPasses) {
  PassManager passes(module.getContext());
  // That would add a quarter to the time. Tests verify after each pass.
  passes.enableVerifier(false);
  addPasses(passes);
  return passes.run(module);
}

static LogicalResult separateKernels(ModuleOp module, bool forGpu) {
  return run(module, [&](PassManager &passes) {
    passes.addPass(createCheckLoweredPass());
    passes.addPass(createFindMatmulsPass({.blasStrides = forGpu}));
    passes.addPass(forGpu ? createOutlineGpuKernelsPass()
                          : createOutlineCpuKernelsPass());
  });
}

static LogicalResult convertToLlvmDialect(ModuleOp module, const Cpu &cpu,
                                          bool forGpu) {
  return run(module, [&](PassManager &passes) {
    passes.addPass(createEmbedConstantsPass());
    passes.addPass(createCallRuntimePass());
    passes.addPass(createExpandMathPass(
        {.approximate = forGpu || llvm::is_contained(cpu.features, "fma")}));
    passes.addPass(createLowerBuffersPass());
    if (forGpu)
      passes.addPass(createConvertGpuToNvvmPass());
    passes.addPass(createConvertScalarsToLlvmPass());
    if (forGpu)
      passes.addPass(createReconcileUnrealizedCastsPass());
  });
}

static OwningOpRef<ModuleOp> takeKernels(ModuleOp module) {
  ModuleOp kernels = *module.getOps<ModuleOp>().begin();
  kernels->remove();
  return kernels;
}

using Objects = SmallVector<std::string>;

static FailureOr<Objects> compileForGpu(ModuleOp lowered, const Cpu &cpu,
                                        const Gpu &gpu) {
  std::optional<GpuCode> code = GpuCode::prepare(lowered);
  if (!code || failed(convertToLlvmDialect(lowered, cpu, /*forGpu=*/true)))
    return failure();
  std::optional<std::string> ptx = compilePtx(*takeKernels(lowered), gpu);
  if (!ptx)
    return failure();
  code->addTo(lowered, gpu, *ptx);
  std::optional<std::string> host = compileObject(lowered, cpu, Effort::Quick);
  if (!host)
    return failure();
  return Objects{std::move(*host)};
}

static FailureOr<Objects> compileForCpu(ModuleOp lowered, const Cpu &cpu) {
  if (failed(convertToLlvmDialect(lowered, cpu, /*forGpu=*/false)))
    return failure();
  OwningOpRef<ModuleOp> kernels = takeKernels(lowered);
  SmallVector<std::pair<ModuleOp, Effort>> parts = {{lowered, Effort::Quick}};
  if (!kernels->getBody()->empty())
    parts.emplace_back(*kernels, Effort::Vectorize);
  Objects objects(parts.size());
  auto compile = [&](size_t i) {
    FailureOr<std::string> object =
        compileObject(parts[i].first, cpu, parts[i].second);
    if (succeeded(object))
      objects[i] = std::move(*object);
    return LogicalResult(object);
  };
  if (failed(failableParallelForEachN(lowered.getContext(), 0, parts.size(),
                                      compile)))
    return failure();
  return objects;
}

FailureOr<std::string> emitCode(ModuleOp lowered, const Cpu &cpu,
                                const std::optional<Gpu> &gpu) {
  MLIRContext &context = *lowered.getContext();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
  registerNVVMDialectTranslation(context);
  if (failed(separateKernels(lowered, gpu.has_value())))
    return failure();
  std::optional<Objects> objects =
      gpu ? compileForGpu(lowered, cpu, *gpu) : compileForCpu(lowered, cpu);
  if (!objects)
    return failure();
  llvm::Expected<std::string> image = link(*objects);
  if (!image)
    return emitError(lowered.getLoc())
           << "cannot link the program's code: " << toString(image.takeError());
  return std::move(*image);
}

} // namespace mlir::shoal
