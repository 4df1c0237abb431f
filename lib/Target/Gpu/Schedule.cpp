#include "Schedule.h"
#include "Alignment.h"
#include "Target/Kernel/Separation.h"
#include "shoal/Dialect/Shoal/Types.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace mlir::shoal {

using Loop = LoopNest::Loop;
using Digit = Schedule::Digit;

/// About as many threads as are resident on an A100 or H100 at half occupancy.
constexpr int64_t enoughThreads = 1 << 17;
/// A thread's trips are halved only while it has this many, within a block and
/// across blocks. The second is worth a further launch.
constexpr int64_t tripsWorthThreads = 8, tripsWorthBlocks = 32;
constexpr int64_t maxParts = 1024;
constexpr int64_t maxBlocksAlongX = INT32_MAX;
/// What all lanes together may hold and do, so that registers suffice.
constexpr int64_t maxLaneOperands = 128, maxLaneOps = 512;
/// How far neighbouring threads of a transposing kernel go along one side.
constexpr int64_t tileDigitSize = 4;

static auto getOutputs(const Kernel &kernel) {
  return llvm::seq<unsigned>(linalg::LinalgOp(kernel.op).getNumDpsInputs(),
                             kernel.op->getNumOperands());
}

/// Whether `digit` keeps apart each output that is not held.
static bool separatesStores(const Kernel &kernel, const Schedule &schedule,
                            const Digit &digit) {
  return llvm::all_of(
      llvm::zip_equal(schedule.outputs, getOutputs(kernel)), [&](auto pair) {
        auto [output, operand] = pair;
        return output.held ||
               separates(kernel, kernel.nest.loops[digit.loop], operand);
      });
}

static void sortLoops(const Kernel &kernel, Schedule &schedule) {
  linalg::LinalgOp op = kernel.op;
  for (auto [index, loop] : llvm::enumerate(kernel.nest.loops)) {
    bool isItem = llvm::all_of(getOutputs(kernel), [&](unsigned output) {
      return separates(kernel, loop, output);
    });
    (isItem ? schedule.itemDigits : schedule.tripDigits)
        .push_back({unsigned(index), loop.size});
  }
  for (unsigned operand : getOutputs(kernel)) {
    bool held = !schedule.tripDigits.empty() && kernel.canHold(operand) &&
                llvm::all_of(schedule.tripDigits, [&](const Digit &digit) {
                  return kernel.nest.loops[digit.loop].strides[operand] == 0;
                });
    schedule.outputs.push_back(
        {held,
         held ? Combiner::find(op, op->getOpOperand(operand)) : std::nullopt});
  }
}

static bool mayReorderTrips(const Kernel &kernel, const Schedule &schedule) {
  return schedule.getTrips() < INT64_MAX &&
         llvm::all_of(
             schedule.outputs,
             [](auto &out) { return !out.held || out.combiner; }) &&
         llvm::all_of(
             schedule.tripDigits,
             [&](const Digit &digit) {
               return separatesStores(kernel, schedule, digit);
             });
}

/// Makes the loop with the least traffic the last digit of its kind.
static Digit &chooseFast(const Kernel &kernel, Schedule &schedule,
                         bool mayReorder) {
  SmallVector<Digit> *kind = nullptr;
  Digit *best = nullptr;
  auto traffic = [&](const Digit *digit) {
    return kernel.getTraffic(kernel.nest.loops[digit->loop]);
  };
  for (SmallVector<Digit> *digits :
       {&schedule.itemDigits, &schedule.tripDigits})
    for (Digit &digit : *digits) {
      bool mayMove = mayReorder || digits == &schedule.itemDigits ||
                     &digit == &digits->back();
      if (mayMove && (!best || traffic(&digit) <= traffic(best))) {
        kind = digits;
        best = &digit;
      }
    }
  std::rotate(best, best + 1, kind->end());
  schedule.fast = kind->back().loop;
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
static void tileTransposition(const Kernel &kernel, Schedule &schedule) {
  SmallVector<Digit> &digits = schedule.itemDigits;
  Digit fast = digits.back();
  const Loop &fastLoop = kernel.nest.loops[fast.loop];
  int64_t low = tileDigitSize * (schedule.lanes == 1 ? 2 : 1);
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

static void spreadTrips(Schedule &schedule) {
  int64_t items = schedule.getItems(), trips = schedule.getTrips();
  int64_t &spread = schedule.spread, &parts = schedule.parts;
  if (schedule.isFastItem())
    schedule.across = llvm::PowerOf2Ceil(std::min(items, warpSize));
  else
    spread = llvm::bit_floor<uint64_t>(std::min(trips, warpSize));
  auto isWorth = [&](int64_t least) {
    return items < enoughThreads / (spread * parts) &&
           trips / (spread * parts) >= least;
  };
  while (schedule.across * spread < maxBlockThreads &&
         isWorth(tripsWorthThreads))
    spread *= 2;
  while (parts < maxParts && isWorth(tripsWorthBlocks))
    parts *= 2;
  if (spread == 1)
    schedule.across = 1;
}

Schedule::Schedule(const Kernel &kernel) {
  sortLoops(kernel, *this);
  if (kernel.nest.loops.empty())
    return;
  bool mayReorder = !tripDigits.empty() && mayReorderTrips(kernel, *this);
  Digit &digit = chooseFast(kernel, *this, mayReorder);
  if (separatesStores(kernel, *this, digit))
    lanes = chooseLanes(kernel, kernel.nest.loops[digit.loop]);
  // Threads that exchange totals must all have the same number of them.
  if (mayReorder && isFastItem())
    lanes = std::gcd(lanes, digit.size);
  digit = {digit.loop, llvm::divideCeilSigned(digit.size, lanes), lanes};
  if (mayReorder)
    spreadTrips(*this);
  else if (tripDigits.empty())
    tileTransposition(kernel, *this);
}

int64_t Schedule::count(ArrayRef<Digit> digits) {
  int64_t product = 1;
  for (const Digit &digit : digits)
    if (llvm::MulOverflow(product, digit.size, product))
      return INT64_MAX;
  return product;
}

bool Schedule::isFastItem() const {
  return !itemDigits.empty() && itemDigits.back().loop == fast;
}

int64_t Schedule::getThreads() const {
  return llvm::alignTo(getItems(), across) * spread;
}

int64_t Schedule::getBlockThreads() const {
  int64_t threads = std::min(getThreads(), maxBlockThreads);
  // A shuffle needs the whole warp.
  return spread == 1 ? threads : llvm::alignTo(threads, warpSize);
}

std::pair<int64_t, int64_t> Schedule::getBlocks() const {
  int64_t blocks = llvm::divideCeilSigned(getThreads(), getBlockThreads());
  int64_t z = llvm::divideCeilSigned(blocks, maxBlocksAlongX);
  return {llvm::divideCeilSigned(blocks, z), z};
}

bool Schedule::needs64Bits() const {
  // Counters run past the end by less than a block, or a stride of all parts.
  return std::max(getThreads(), getTrips()) >
         INT32_MAX - maxParts * maxBlockThreads;
}

} // namespace mlir::shoal
