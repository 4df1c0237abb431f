/// \file
/// How often a step makes each call, and what that is predicted to take.

#include "Manifest.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Prediction.h"
#include "shoal/Analysis/SourceLocation.h"
#include "shoal/Dialect/Nccl/Nccl.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::shoal {

/// Holds nothing where only the run can tell.
using Count = std::optional<int64_t>;

static Count multiply(Count left, Count right) {
  if (left == 0 || right == 0)
    return 0;
  return left && right ? llvm::checkedMul(*left, *right) : std::nullopt;
}

/// A branch counts as its busiest arm.
static Count countLaunches(Operation *op) {
  if (nccl::isLaunch(op))
    return 1;
  int64_t most = 0;
  for (Region &region : op->getRegions()) {
    int64_t sum = 0;
    for (Operation &child : region.getOps()) {
      Count part = countLaunches(&child);
      Count next = part ? llvm::checkedAdd(sum, *part) : std::nullopt;
      if (!next)
        return std::nullopt;
      sum = *next;
    }
    most = std::max(most, sum);
  }
  return isa<scf::IfOp, scf::IndexSwitchOp>(op)
             ? most
             : multiply(most, getTripCount(op));
}

void countCalls(func::FuncOp entry, runtime::Report &report) {
  CostModel model = CostModel::of(entry);
  Prediction prediction = Prediction::of(entry);
  report.prediction = {model.getMachine().name, prediction.stepUs,
                       prediction.exposedCommUs, prediction.unknownLoops,
                       model.getMemoryBytes()};
  SymbolTableCollection symbols;
  entry.walk([&](nccl::Call call) {
    Count times = 1;
    for (Operation *op = call; op != entry; op = op->getParentOp())
      times = multiply(times, getTripCount(op->getParentOp()));
    int64_t ranks = nccl::getRanks(call, symbols);
    report.calls.push_back({call->getName().stripDialect().str(),
                            describeLocation(call.getLoc()),
                            nccl::getLargerBytes(call, ranks), ranks, times,
                            prediction.callUs.lookup(call)});
  });
  report.launches = countLaunches(entry);
}

} // namespace mlir::shoal
