#include "LaunchConfig.h"
#include "Target/Pointers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace mlir::shoal {

using Loop = LoopNest::Loop;
using Digit = LaunchConfig::Digit;

/// About as many threads as are resident on an A100 or H100 at half occupancy.
constexpr int64_t enoughThreads = 1 << 17;
/// A thread's trip count is halved only while it is this large, within a block
/// and across blocks. The second is worth a further launch.
constexpr int64_t tripCountWorthThreads = 8, tripCountWorthBlocks = 32;
constexpr int64_t maxParts = 1024;
constexpr int64_t maxBlocksAlongX = INT32_MAX;
/// What all lanes together may hold and do, so that registers suffice.
constexpr int64_t maxLaneOperands = 128, maxLaneOps = 512;
/// How far neighbouring threads of a transposing kernel go along one side.
constexpr int64_t tileDigitSize = 4;
/// The most that one thread loads or stores at once.
constexpr int64_t maxAccessBytes = 16;
/// Bounds the search, since operands may be shared. An offset has a term for
/// each dimension, and few of them are run-time values.
constexpr int maxDepth = 10;

/// A power of two that divides `index`, also if its arithmetic wraps.
static int64_t getDivisor(Value index, int depth = 0) {
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return std::gcd(*known % maxAccessBytes, maxAccessBytes);
  if (depth == maxDepth)
    return 1;
  auto of = [&](Value value) { return getDivisor(value, depth + 1); };
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    return std::min(of(loop.getLowerBound()), of(loop.getStep()));
  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::MulIOp>(op))
    return std::min(of(op->getOperand(0)) * of(op->getOperand(1)),
                    maxAccessBytes);
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MinSIOp,
                      arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp>(op))
    return std::min(of(op->getOperand(0)), of(op->getOperand(1)));
  return 1;
}

/// The largest power of two, up to `maxAccessBytes`, that surely divides the
/// address of the first element of `buffer`.
static int64_t getAlignment(Value buffer) {
  // Arguments, the pool and constants are aligned to more than matters here.
  int64_t alignment = maxAccessBytes;
  for (Operation *view = buffer.getDefiningOp(); isView(view);
       view = view->getOperand(0).getDefiningOp())
    alignment = std::min(alignment, getDivisor(view->getOperand(1)));
  return alignment;
}

static auto getOutputs(const Kernel &kernel) {
  return llvm::seq<unsigned>(linalg::LinalgOp(kernel.op).getNumDpsInputs(),
                             kernel.op->getNumOperands());
}

/// Whether `digit` keeps apart each output that is not held.
static bool separatesStores(const Kernel &kernel, const LaunchConfig &config,
                            const Digit &digit) {
  return llvm::all_of(
      llvm::zip_equal(config.outputs, getOutputs(kernel)), [&](auto pair) {
        auto [output, operand] = pair;
        return output.held ||
               kernel.separates(kernel.nest.loops[digit.loop], operand);
      });
}

static void sortLoops(const Kernel &kernel, LaunchConfig &config) {
  linalg::LinalgOp op = kernel.op;
  for (auto [index, loop] : llvm::enumerate(kernel.nest.loops)) {
    bool isItem = llvm::all_of(getOutputs(kernel), [&](unsigned output) {
      return kernel.separates(loop, output);
    });
    (isItem ? config.itemDigits : config.serialDigits)
        .push_back({unsigned(index), loop.size});
  }
  for (unsigned operand : getOutputs(kernel)) {
    bool held = !config.serialDigits.empty() && kernel.canHold(operand) &&
                llvm::all_of(config.serialDigits, [&](const Digit &digit) {
                  return kernel.nest.loops[digit.loop].strides[operand] == 0;
                });
    config.outputs.push_back(
        {held,
         held ? Combiner::find(op, op->getOpOperand(operand)) : std::nullopt});
  }
}

static bool mayReorderIterations(const Kernel &kernel,
                                 const LaunchConfig &config) {
  return config.getTripCount() < INT64_MAX &&
         llvm::all_of(
             config.outputs,
             [](auto &out) { return !out.held || out.combiner; }) &&
         llvm::all_of(
             config.serialDigits,
             [&](const Digit &digit) {
               return separatesStores(kernel, config, digit);
             });
}

/// Makes the loop with the least traffic the last digit of its kind.
static Digit &chooseFast(const Kernel &kernel, LaunchConfig &config,
                         bool mayReorder) {
  SmallVector<Digit> *kind = nullptr;
  Digit *best = nullptr;
  auto traffic = [&](const Digit *digit) {
    return kernel.getTraffic(kernel.nest.loops[digit->loop]);
  };
  for (SmallVector<Digit> *digits : {&config.itemDigits, &config.serialDigits})
    for (Digit &digit : *digits) {
      bool mayMove = mayReorder || digits == &config.itemDigits ||
                     &digit == &digits->back();
      if (mayMove && (!best || traffic(&digit) <= traffic(best))) {
        kind = digits;
        best = &digit;
      }
    }
  std::rotate(best, best + 1, kind->end());
  config.fast = kind->back().loop;
  return kind->back();
}

/// As many as make an aligned access of each operand that lies along `fast`.
static int64_t chooseLanes(const Kernel &kernel, const Loop &fast) {
  int64_t lanes = 0;
  for (auto [operand, value] : llvm::enumerate(kernel.op->getOperands())) {
    if (fast.strides[operand] != 1)
      continue;
    int64_t bytes = getElementBytes(getElementTypeOrSelf(value));
    int64_t aligned = std::max<int64_t>(getAlignment(value) / bytes, 1);
    aligned = std::gcd(aligned, kernel.nest.offsets[operand].value_or(0));
    for (const Loop &loop : kernel.nest.loops)
      if (&loop != &fast)
        aligned = std::gcd(aligned, loop.strides[operand]);
    lanes = std::gcd(lanes, aligned);
  }
  int64_t ops = 0;
  kernel.op->walk([&](Operation *) { ++ops; });
  while (lanes > 1 && (lanes > fast.size || lanes * ops > maxLaneOps ||
                       lanes * kernel.op->getNumOperands() > maxLaneOperands))
    lanes /= 2;
  return std::max<int64_t>(lanes, 1);
}

/// If an operand lies along another loop than the fast one, gives each warp a
/// patch of both, so that it uses the whole of each sector that it touches.
static void tileTransposition(const Kernel &kernel, LaunchConfig &config) {
  SmallVector<Digit> &digits = config.itemDigits;
  Digit fast = digits.back();
  const Loop &fastLoop = kernel.nest.loops[fast.loop];
  int64_t low = tileDigitSize * (config.lanes == 1 ? 2 : 1);
  Digit *along = llvm::find_if(digits, [&](const Digit &digit) {
    return llvm::any_of(llvm::zip_equal(kernel.nest.loops[digit.loop].strides,
                                        fastLoop.strides),
                        [&](auto strides) {
                          return std::get<0>(strides) == 1 &&
                                 std::get<1>(strides) >= warpSize;
                        });
  });
  if (along == digits.end() || fast.size <= low)
    return;
  digits.back() = {fast.loop, llvm::divideCeilSigned(fast.size, low),
                   fast.step * low};
  std::rotate(along, along + 1, digits.end());
  digits.push_back({fast.loop, low, fast.step});
}

static void spreadIterations(LaunchConfig &config) {
  int64_t items = config.getItems(), tripCount = config.getTripCount();
  int64_t &spread = config.spread, &parts = config.parts;
  if (config.isFastItem())
    config.across = llvm::PowerOf2Ceil(std::min(items, warpSize));
  else
    spread = llvm::bit_floor<uint64_t>(std::min(tripCount, warpSize));
  auto isWorth = [&](int64_t least) {
    return items < enoughThreads / (spread * parts) &&
           tripCount / (spread * parts) >= least;
  };
  while (config.across * spread < maxBlockThreads &&
         isWorth(tripCountWorthThreads))
    spread *= 2;
  while (parts < maxParts && isWorth(tripCountWorthBlocks))
    parts *= 2;
  if (spread == 1)
    config.across = 1;
}

LaunchConfig::LaunchConfig(const Kernel &kernel) {
  sortLoops(kernel, *this);
  if (kernel.nest.loops.empty())
    return;
  bool mayReorder =
      !serialDigits.empty() && mayReorderIterations(kernel, *this);
  Digit &digit = chooseFast(kernel, *this, mayReorder);
  if (separatesStores(kernel, *this, digit))
    lanes = chooseLanes(kernel, kernel.nest.loops[digit.loop]);
  // Threads that exchange totals must all have the same number of them.
  if (mayReorder && isFastItem())
    lanes = std::gcd(lanes, digit.size);
  digit = {digit.loop, llvm::divideCeilSigned(digit.size, lanes), lanes};
  if (mayReorder)
    spreadIterations(*this);
  else if (serialDigits.empty())
    tileTransposition(kernel, *this);
}

int64_t LaunchConfig::count(ArrayRef<Digit> digits) {
  int64_t product = 1;
  for (const Digit &digit : digits)
    if (llvm::MulOverflow(product, digit.size, product))
      return INT64_MAX;
  return product;
}

bool LaunchConfig::isFastItem() const {
  return !itemDigits.empty() && itemDigits.back().loop == fast;
}

int64_t LaunchConfig::getThreads() const {
  return llvm::alignTo(getItems(), across) * spread;
}

int64_t LaunchConfig::getBlockThreads() const {
  int64_t threads = std::min(getThreads(), maxBlockThreads);
  // A shuffle needs the whole warp.
  return spread == 1 ? threads : llvm::alignTo(threads, warpSize);
}

std::pair<int64_t, int64_t> LaunchConfig::getBlocks() const {
  int64_t blocks = llvm::divideCeilSigned(getThreads(), getBlockThreads());
  int64_t z = llvm::divideCeilSigned(blocks, maxBlocksAlongX);
  return {llvm::divideCeilSigned(blocks, z), z};
}

bool LaunchConfig::needs64Bits() const {
  // Counters run past the end by less than a block, or a stride of all parts.
  return std::max(getThreads(), getTripCount()) >
         INT32_MAX - maxParts * maxBlockThreads;
}

} // namespace mlir::shoal
