#include "LiveBytes.h"
#include "Reorder.h"
#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Transforms/Schedule/Passes.h"

namespace mlir::shoal {

/// Below any real number of bytes, even once all temporaries are added to it.
constexpr int64_t nothing = INT64_MIN / 4;

LiveBytes::LiveBytes(const Steps &steps)
    : leaves(llvm::bit_ceil(steps.steps.size())), added(2 * size_t(leaves)),
      peaks(added) {
  for (const Temporary &temporary : steps.temporaries)
    add(temporary.users.front(), temporary.users.back(), temporary.bytes);
  for (int step : llvm::seq(steps.size()))
    add(step, step, steps[step].innerBytes);
}

void LiveBytes::add(int first, int last, int64_t bytes) {
  if (bytes != 0 && first <= last)
    add(1, 0, leaves - 1, first, last, bytes);
}

int64_t LiveBytes::getPeak(int first, int last) const {
  return getPeak(1, 0, leaves - 1, first, last);
}

void LiveBytes::add(int node, int low, int high, int first, int last,
                    int64_t bytes) {
  if (last < low || high < first)
    return;
  if (first <= low && high <= last) {
    added[node] += bytes;
    peaks[node] += bytes;
    return;
  }
  int middle = (low + high) / 2, left = 2 * node;
  add(left, low, middle, first, last, bytes);
  add(left + 1, middle + 1, high, first, last, bytes);
  peaks[node] = added[node] + std::max(peaks[left], peaks[left + 1]);
}

int64_t LiveBytes::getPeak(int node, int low, int high, int first,
                           int last) const {
  if (last < low || high < first)
    return nothing;
  if (first <= low && high <= last)
    return peaks[node];
  int middle = (low + high) / 2;
  return added[node] +
         std::max(getPeak(2 * node, low, middle, first, last),
                  getPeak(2 * node + 1, middle + 1, high, first, last));
}

MemoryTracker::MemoryTracker(const Steps &steps, LiveBytes profile,
                             int64_t budget)
    : steps(steps), future(std::move(profile)), budget(budget),
      ended(steps.size()), born(steps.temporaries.size()) {
  for (const Temporary &temporary : steps.temporaries)
    pending.push_back(temporary.users.size());
  reach = pending;
}

bool MemoryTracker::allows(int step, bool lingers) const {
  int64_t births = 0, deaths = 0;
  for (int index : steps[step].temporaries) {
    int64_t bytes = steps.temporaries[index].bytes;
    births += born[index] ? 0 : bytes;
    deaths += pending[index] == 1 && !lingers ? bytes : 0;
  }
  if (step == frontier)
    return true;
  return births + steps[step].innerBytes <= getRoom() &&
         (births <= deaths ||
          future.getPeak(frontier, step - 1) + births - deaths <= budget);
}

void MemoryTracker::begin(int step) {
  for (int index : steps[step].temporaries) {
    if (born[index])
      continue;
    born[index] = true;
    const Temporary &temporary = steps.temporaries[index];
    live += temporary.bytes;
    future.add(frontier, temporary.users.front() - 1, temporary.bytes);
  }
}

void MemoryTracker::end(int step) {
  ended[step] = true;
  if (step != frontier)
    future.add(step, step, nothing);
  while (frontier < steps.size() && ended[frontier])
    ++frontier;
  for (int index : steps[step].temporaries) {
    const auto &[bytes, users] = steps.temporaries[index];
    size_t &count = reach[index];
    int last = users[count - 1];
    while (count > 0 && ended[users[count - 1]])
      --count;
    future.add(count > 0 ? users[count - 1] + 1 : frontier, last, -bytes);
    if (--pending[index] == 0)
      live -= bytes;
  }
}

static bool hasStaticBuffers(Operation *function) {
  auto isStatic = [](Type type) {
    return !isa<BaseMemRefType>(type) || isBuffer(type);
  };
  WalkResult walk = function->walk([&](Operation *op) -> WalkResult {
    return success(llvm::all_of(op->getOperandTypes(), isStatic));
  });
  return !walk.wasInterrupted();
}

void forEachBlock(Operation *op, int64_t budget,
                  function_ref<void(Block &, int64_t)> rewrite) {
  // Buffers of unknown sizes cannot be planned for.
  if (isa<FunctionOpInterface>(op) && !hasStaticBuffers(op))
    return;
  auto hasBlocks = [](Operation &op) { return !getHostBlocks(&op).empty(); };
  for (Block *block : getHostBlocks(op)) {
    // What `rewrite` builds is finished, so only the old blocks are entered.
    DenseSet<Operation *> holders;
    for (Operation &inner : llvm::make_filter_range(*block, hasBlocks))
      holders.insert(&inner);
    rewrite(*block, budget);
    if (holders.empty())
      continue;
    Steps steps(*block);
    LiveBytes live(steps);
    for (int index : llvm::seq(steps.size())) {
      const Step &step = steps[index];
      if (holders.contains(step.op))
        forEachBlock(step.op,
                     budget - live.getPeak(index, index) + step.innerBytes,
                     rewrite);
    }
  }
}

int64_t getLiveBytes(Operation *function) {
  int64_t peak = 0;
  for (Block *block : getHostBlocks(function))
    peak = std::max(peak, LiveBytes(Steps(*block)).getPeak());
  return peak;
}

} // namespace mlir::shoal
