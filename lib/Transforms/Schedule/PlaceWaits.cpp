#include "LiveBytes.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Remarks.h"
#include "shoal/Dialect/Shoal/Plan.h"
#include "shoal/Transforms/Schedule/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_PLACEWAITSPASS
#include "shoal/Transforms/Schedule/Passes.h.inc"
namespace {

class WaitPlacer {
public:
  WaitPlacer(Block &block, int64_t budget, const CostModel &costs)
      : block(block), steps(block), live(steps), costs(costs),
        budget(costs.overlaps() ? std::max(budget, live.getPeak()) : 0),
        holders(steps.temporaries.size()) {}

  void run() {
    std::vector<SmallVector<int>> dependences = steps.findDependences();
    for (; now < steps.size(); ++now) {
      const Step &step = steps[now];
      for (int earlier : dependences[now])
        if (llvm::is_contained(inFlight, earlier))
          wait(earlier, "the next op needs its buffers");
      while (std::optional<int> call = findCallInTheWay())
        wait(*call, "the next op needs its memory");
      if (isBlockingLaunch(step.op)) {
        if (inFlight.size() == maxLaunchesInFlight)
          wait(inFlight.front(), "too many calls are in flight");
        inFlight.push_back(now);
        for (int index : step.temporaries)
          ++holders[index];
      }
      for (int index : step.temporaries)
        if (holders[index] > 0 && steps.temporaries[index].users.back() == now)
          overdueBytes += steps.temporaries[index].bytes;
    }
    while (!inFlight.empty())
      wait(inFlight.front(), "no work follows it");
  }

private:
  bool isOverdue(int index) const {
    return steps.temporaries[index].users.back() < now;
  }

  /// The oldest call that keeps alive memory which this step needs.
  std::optional<int> findCallInTheWay() const {
    bool allocates = steps[now].innerBytes > 0 ||
                     llvm::any_of(steps[now].temporaries, [&](int index) {
                       return steps.temporaries[index].users.front() == now;
                     });
    if (!allocates || overdueBytes == 0 ||
        live.getPeak(now, now) + overdueBytes <= budget)
      return std::nullopt;
    for (int call : inFlight)
      for (int index : steps[call].temporaries)
        if (isOverdue(index))
          return call;
    return std::nullopt;
  }

  /// A call that nothing overlaps stays blocking, for the given reason.
  void wait(int call, StringRef reason) {
    llvm::erase(inFlight, call);
    for (int index : steps[call].temporaries)
      if (--holders[index] == 0 && isOverdue(index))
        overdueBytes -= steps.temporaries[index].bytes;

    Operation *launch = steps[call].op;
    if (call + 1 == now) {
      if (costs.overlaps())
        remarkDeclined(launch, "overlap", reason);
      return;
    }
    OpBuilder builder(launch);
    Operation *started = builder.insert(Operation::create(
        launch->getLoc(), launch->getName(),
        nccl::RequestType::get(launch->getContext()), launch->getOperands(),
        launch->getDiscardableAttrDictionary(), launch->getPropertiesStorage(),
        BlockRange(), launch->getNumRegions()));
    if (isa<nccl::GroupOp>(launch))
      started->getRegion(0).takeBody(launch->getRegion(0));
    launch->erase();
    if (now == steps.size())
      builder.setInsertionPoint(block.getTerminator());
    else
      builder.setInsertionPoint(steps[now].fill ? steps[now].fill
                                                : steps[now].op);
    nccl::WaitOp::create(builder, started->getLoc(), started->getResult(0));
    if (costs.overlaps())
      remarkMade(started, "overlap", "the call is in flight during ",
                 now - call - 1, " later ops");
  }

  Block &block;
  Steps steps;
  LiveBytes live;
  const CostModel &costs;
  /// Where calls do not go on during kernels, nothing is worth any memory.
  int64_t budget;
  int now = 0;
  SmallVector<int> inFlight;
  /// How many calls in flight use each temporary.
  std::vector<int> holders;
  /// The temporaries that are live only because of that.
  int64_t overdueBytes = 0;
};

struct PlaceWaitsPass final : impl::PlaceWaitsPassBase<PlaceWaitsPass> {
  using Base::Base;
  void runOnOperation() override {
    CostModel costs = CostModel::of(getOperation());
    int64_t pool = Plan::of(getOperation()).poolBytes.value_or(poolBytes);
    forEachBlock(getOperation(), pool, [&](Block &block, int64_t budget) {
      if (llvm::any_of(llvm::make_pointer_range(block), isBlockingLaunch))
        WaitPlacer(block, budget, costs).run();
    });
  }
};

} // namespace
} // namespace mlir::shoal
