#include "Parts.h"
#include "Target/Host/Globals.h"
#include "Target/Host/Matmul.h"
#include "Target/Host/Spread.h"
#include "Target/Pointers.h"
#include "shoal/Runtime/Abi.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

/// The wrapper takes over the name. The loops keep a function of their own,
/// because only a parameter can be `noalias`.
static void wrap(func::FuncOp loops) {
  ImplicitLocOpBuilder b(loops.getLoc(), loops);
  Type pointer = getPointerType(b.getContext());
  auto wrapper = func::FuncOp::create(
      b, loops.getName(), b.getFunctionType({pointer, b.getIndexType()}, {}));
  loops.setName((loops.getName() + "_loops").str());

  b.setInsertionPointToStart(wrapper.addEntryBlock());
  SmallVector<Value> arguments;
  for (auto [index, type] :
       llvm::enumerate(loops.getArgumentTypes().drop_back())) {
    Value address =
        LLVM::GEPOp::create(b, pointer, pointer, wrapper.getArgument(0),
                            LLVM::GEPArg(int32_t(index) * operandWords));
    if (type == pointer)
      arguments.push_back(LLVM::LoadOp::create(b, pointer, address));
    else
      arguments.push_back(memref::LoadOp::create(
          b, toBuffer(b, address, MemRefType::get({}, type))));
  }
  arguments.push_back(wrapper.getArgument(1));
  func::CallOp::create(b, loops, arguments);
  func::ReturnOp::create(b);
}

static int64_t countParts(linalg::BatchMatmulOp matmul) {
  int64_t multiplications = 1;
  for (int64_t size : linalg::LinalgOp(matmul).getStaticLoopRanges())
    if (llvm::MulOverflow(multiplications, size, multiplications))
      return INT64_MAX;
  return multiplications / SHOAL_MATMUL_PART;
}

void offerParts(ModuleOp module, const llvm::StringMap<int64_t> &parts) {
  int64_t most = 1;
  module.walk([&](Operation *op) {
    if (isRuntimeMatmul(op))
      most = std::max(most, countParts(cast<linalg::BatchMatmulOp>(op)));
    auto call = dyn_cast<func::CallOp>(op);
    if (int64_t count = call ? parts.lookup(call.getCallee()) : 0) {
      call->setAttr(partsAttrName, Builder(call).getI64IntegerAttr(count));
      most = std::max(most, count);
    }
  });
  for (ModuleOp kernels : module.getOps<ModuleOp>())
    for (auto kernel : llvm::to_vector(kernels.getOps<func::FuncOp>()))
      if (parts.contains(kernel.getName()))
        wrap(kernel);

  LLVM::GlobalOp word = Globals(module).addWords(module.getLoc(), "most", most);
  word.setSymName(SHOAL_MOST_PARTS_SYMBOL);
  word.setLinkage(LLVM::Linkage::External);
}

} // namespace mlir::shoal
