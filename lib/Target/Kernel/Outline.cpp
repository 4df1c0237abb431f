#include "Outline.h"
#include "Target/Host/Matmul.h"
#include "Target/Pointers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::shoal {

static void define(ImplicitLocOpBuilder b, func::FuncOp declaration,
                   ModuleOp kernels, Kernel &kernel,
                   KernelBuilder buildKernel) {
  b.setInsertionPointToEnd(kernels.getBody());
  auto function = func::FuncOp::create(b, declaration.getName(),
                                       declaration.getFunctionType());
  for (auto [index, parameter] : llvm::enumerate(kernel.parameters))
    if (parameter.noAlias)
      function.setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                          b.getUnitAttr());
  b.setInsertionPointToStart(function.addEntryBlock());
  buildKernel(b, kernel, function.getArguments());
  func::ReturnOp::create(b);
}

void outlineKernels(ModuleOp module, KernelBuilder buildKernel,
                    function_ref<int64_t(const Kernel &)> getVariant) {
  SymbolTable symbols(module);
  auto kernels = ModuleOp::create(module.getLoc());
  llvm::StringMap<func::FuncOp> byKey;
  module.walk([&](linalg::LinalgOp op) {
    if (isRuntimeMatmul(op))
      return;
    Kernel kernel(op);
    if (kernel.nest.isEmpty())
      return op->erase();

    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<Value> arguments;
    for (const Kernel::Parameter &parameter : kernel.parameters) {
      Value value = parameter.argument;
      arguments.push_back(isa<MemRefType>(value.getType()) ? toPointer(b, value)
                                                           : value);
    }
    int64_t variant = getVariant ? getVariant(kernel) : 0;
    func::FuncOp &callee =
        byKey[std::to_string(variant) + ":" + kernel.getKey()];
    if (!callee) {
      callee = func::FuncOp::create(
          op.getLoc(), "kernel_" + std::to_string(byKey.size() - 1),
          b.getFunctionType(ValueRange(arguments), {}));
      callee.setPrivate();
      symbols.insert(callee);
      define(b, callee, kernels, kernel, buildKernel);
    }
    func::CallOp::create(b, callee, arguments);
    op->erase();
  });
  module.push_back(kernels);
}

} // namespace mlir::shoal
