/// \file
/// A kernel's function on a GPU: which item a thread takes, and how the threads
/// that share one combine their totals.

#include "ItemBuilder.h"
#include "Target/Pointers.h"
#include "shoal/Dialect/Shoal/Types.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

using namespace arith;
using I = ScalarBuilder::I;
using NVVM::NVVMMemorySpace;

/// No total that has a `Combiner` is wider.
constexpr int64_t slotBytes = 8;

namespace {
class ThreadBuilder {
public:
  ThreadBuilder(ScalarBuilder &b, const Kernel &kernel,
                const LaunchConfig &config, ValueRange arguments)
      : b(b), module(b.getBlock()->getParentOp()->getParentOfType<ModuleOp>()),
        config(config), item(b, kernel, config, arguments) {}

  void build();

private:
  void buildSharedItem();
  /// Afterwards each item's first thread has the totals of its block.
  void combineInBlock();
  void combineAcrossWarps(Value &total, const Combiner &combiner);
  Value shuffle(Value value, int64_t distance);
  /// Where a part's value of one total waits for the second launch.
  std::pair<Value, Value> getPartSlot(Value part, size_t total);
  /// A variable of the module with at least that many slots, as a buffer.
  Value getSlots(StringRef name, NVVMMemorySpace space, int64_t count,
                 Type element);

  /// Visits the position and the combiner of each total that is not null.
  void forEachTotal(function_ref<void(size_t, const Combiner &)> visit) {
    for (size_t i = 0; i < totals.size(); ++i)
      if (auto &combiner = config.outputs[i % config.outputs.size()].combiner)
        visit(i, *combiner);
  }
  template <typename Op>
  Value getId(gpu::Dimension dimension) {
    return b.make<IndexCastUIOp>(item.number(0).getType(),
                                 b.make<Op>(dimension));
  }
  template <typename Op>
  Value apply(Value value, int64_t constant) {
    return b.make<Op>(value, item.number(constant));
  }
  Value scaleAndAdd(Value high, int64_t scale, Value low) {
    return b.make<AddIOp>(apply<MulIOp>(high, scale), low);
  }
  Value toIndex(Value number) {
    return b.make<IndexCastUIOp>(b.getIndexType(), number);
  }

  ScalarBuilder &b;
  ModuleOp module;
  const LaunchConfig &config;
  ItemBuilder item;
  /// This thread's number in its block, its item, and its number among the
  /// block's threads for that item.
  Value thread, position, share;
  /// Whether there is such an item, and whether this is its first thread too.
  Value active, leads;
  SmallVector<Value> totals;
};
} // namespace

Value ThreadBuilder::getSlots(StringRef name, NVVMMemorySpace space,
                              int64_t count, Type element) {
  auto type = LLVM::LLVMArrayType::get(b.getI8Type(), count * slotBytes);
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    auto top = OpBuilder::atBlockBegin(module.getBody());
    global = LLVM::GlobalOp::create(top, b.getLoc(), type, /*isConstant=*/false,
                                    LLVM::Linkage::Internal, name, Attribute(),
                                    slotBytes, unsigned(space));
  } else if (cast<LLVM::LLVMArrayType>(global.getType()).getNumElements() <
             type.getNumElements()) {
    global.setGlobalType(type);
  }
  Value address = LLVM::AddrSpaceCastOp::create(
      b, getPointerType(b.getContext()), LLVM::AddressOfOp::create(b, global));
  return toBuffer(
      b, address,
      getBufferType({count}, element, {slotBytes / getElementBytes(element)}));
}

std::pair<Value, Value> ThreadBuilder::getPartSlot(Value part, size_t total) {
  int64_t items = config.getItems(), each = items * config.parts;
  // Kernels run one after another, so one variable serves them all.
  Value slots = getSlots("parts", NVVMMemorySpace::Global, totals.size() * each,
                         totals[total].getType());
  Value slot = scaleAndAdd(part, items, position);
  return {slots, toIndex(apply<AddIOp>(slot, total * each))};
}

Value ThreadBuilder::shuffle(Value value, int64_t distance) {
  Type type = value.getType(), i32 = b.getI32Type(), i64 = b.getI64Type();
  if (type.isIndex())
    return b.make<IndexCastOp>(
        type, shuffle(b.make<IndexCastOp>(i64, value), distance));
  if (isa<FloatType>(type))
    return b.make<BitcastOp>(type, shuffle(b.toBits(value), distance));
  if (type == i32)
    return gpu::ShuffleOp::create(b, value, int32_t(distance), warpSize,
                                  gpu::ShuffleMode::XOR)
        .getShuffleResult();
  if (type != i64)
    return b.make<TruncIOp>(type,
                            shuffle(b.make<ExtUIOp>(i32, value), distance));
  auto move = [&](Value word) {
    return b.make<ExtUIOp>(i64, shuffle(b.make<TruncIOp>(i32, word), distance));
  };
  Value shift = b.integer(i64, 32);
  Value low = move(value), high = move(b.make<ShRUIOp>(value, shift));
  return b.make<OrIOp>(low, b.make<ShLIOp>(high, shift));
}

void ThreadBuilder::combineAcrossWarps(Value &total, const Combiner &combiner) {
  Value slots = getSlots("warps", NVVMMemorySpace::Shared, maxBlockThreads,
                         total.getType());
  memref::StoreOp::create(b, total, slots, toIndex(thread));
  gpu::BarrierOp::create(b);
  buildIf(b, leads, total, [&] {
    for (int64_t distance = warpSize; distance < config.across * config.spread;
         distance += warpSize) {
      Value slot = toIndex(apply<AddIOp>(thread, distance));
      total = combiner.combine(b, total, b.make<memref::LoadOp>(slots, slot));
    }
  });
}

void ThreadBuilder::combineInBlock() {
  int64_t width = config.across * config.spread;
  bool slotsInUse = false;
  forEachTotal([&](size_t i, const Combiner &combiner) {
    for (int64_t distance = config.across; distance < std::min(width, warpSize);
         distance *= 2)
      totals[i] = combiner.combine(b, totals[i], shuffle(totals[i], distance));
    if (width <= warpSize)
      return;
    if (std::exchange(slotsInUse, true))
      gpu::BarrierOp::create(b);
    combineAcrossWarps(totals[i], combiner);
  });
}

/// With several parts the kernel is launched twice. A grid with a row for each
/// part stores their totals, and then a grid of one row combines those.
void ThreadBuilder::buildSharedItem() {
  int64_t lanes = config.isFastItem() ? config.lanes : 1;
  totals.resize(lanes * config.outputs.size());
  forEachTotal([&](size_t i, const Combiner &combiner) {
    totals[i] = b.make<ConstantOp>(combiner.identity);
  });
  auto finish = [&] {
    SmallVector<Value> initial = item.loadTotals(lanes);
    forEachTotal([&](size_t i, const Combiner &combiner) {
      initial[i] = combiner.combine(b, initial[i], totals[i]);
    });
    item.storeTotals(initial);
  };
  if (config.parts == 1) {
    buildIf(b, active, totals,
            [&] { item.buildIterations(share, config.spread, totals); });
    combineInBlock();
    return buildIf(b, leads, {}, finish);
  }

  Value part = getId<gpu::BlockIdOp>(gpu::Dimension::y);
  Value rows = getId<gpu::GridDimOp>(gpu::Dimension::y);
  Value first = b.compare(I::ne, rows, item.number(1));
  Value second = b.compare(I::eq, rows, item.number(1));
  buildIf(b, b.make<AndIOp>(active, first), totals, [&] {
    item.buildIterations(scaleAndAdd(part, config.spread, share),
                         config.spread * config.parts, totals);
  });
  buildIf(b, b.make<AndIOp>(active, second), totals, [&] {
    Value end = item.number(config.parts);
    buildFor(b, share, end, item.number(config.spread), totals, [&](Value p) {
      forEachTotal([&](size_t i, const Combiner &combiner) {
        auto [slots, slot] = getPartSlot(p, i);
        totals[i] =
            combiner.combine(b, totals[i], b.make<memref::LoadOp>(slots, slot));
      });
    });
  });
  combineInBlock();
  buildIf(b, b.make<AndIOp>(leads, first), {}, [&] {
    forEachTotal([&](size_t i, const Combiner &) {
      auto [slots, slot] = getPartSlot(part, i);
      memref::StoreOp::create(b, totals[i], slots, slot);
    });
  });
  buildIf(b, b.make<AndIOp>(leads, second), {}, finish);
}

void ThreadBuilder::build() {
  thread = getId<gpu::ThreadIdOp>(gpu::Dimension::x);
  Value block = getId<gpu::BlockIdOp>(gpu::Dimension::x);
  if (auto [x, z] = config.getBlocks(); z > 1)
    block = scaleAndAdd(getId<gpu::BlockIdOp>(gpu::Dimension::z), x, block);
  position = scaleAndAdd(block, config.getBlockThreads(), thread);
  if (config.spread > 1) {
    Value low = apply<RemUIOp>(position, config.across);
    Value rest = apply<DivUIOp>(position, config.across);
    share = apply<RemUIOp>(rest, config.spread);
    position =
        scaleAndAdd(apply<DivUIOp>(rest, config.spread), config.across, low);
  }
  active = b.compare(I::ult, position, item.number(config.getItems()));
  item.decode(position, config.itemDigits);
  if (config.spread == 1)
    return buildIf(b, active, {}, [&] { item.buildWholeItem(); });
  leads = b.make<AndIOp>(active, b.compare(I::eq, share, item.number(0)));
  buildSharedItem();
}

void buildThread(ImplicitLocOpBuilder &b, const Kernel &kernel,
                 const LaunchConfig &config, ValueRange arguments) {
  ScalarBuilder scalars(b.getLoc(), b);
  ThreadBuilder(scalars, kernel, config, arguments).build();
}

} // namespace mlir::shoal
