#include "Kernel.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

namespace mlir::shoal {

using Loop = LoopNest::Loop;

static bool isSameArgument(Value a, Value b) {
  if (a == b || !isa<MemRefType>(a.getType()) || !isa<MemRefType>(b.getType()))
    return a == b;
  if (BufferRange::of(a).isSame(BufferRange::of(b)))
    return true;
  // Two views of one chunk, whose offset is known only at run time.
  auto first = a.getDefiningOp<ViewOp>(), second = b.getDefiningOp<ViewOp>();
  return first && second && first.getOffset() == second.getOffset() &&
         getExtentBytes(first.getType()) == getExtentBytes(second.getType()) &&
         isSameArgument(first.getSource(), second.getSource());
}

static void addUse(Kernel &kernel, Value value, bool writes) {
  if (matchPattern(value, m_Constant()))
    return;
  auto *parameter = llvm::find_if(kernel.parameters, [&](auto &known) {
    return isSameArgument(known.argument, value);
  });
  if (parameter == kernel.parameters.end())
    parameter = &kernel.parameters.emplace_back(Kernel::Parameter{value});
  ++parameter->uses;
  parameter->written |= writes;
  kernel.parameterOf[value] = parameter - kernel.parameters.begin();
}

static void proveNoAlias(MutableArrayRef<Kernel::Parameter> parameters) {
  SmallVector<std::pair<Kernel::Parameter *, Access>> buffers;
  for (Kernel::Parameter &parameter : parameters)
    if (isa<MemRefType>(parameter.argument.getType()))
      buffers.push_back(
          {&parameter,
           {nullptr, BufferRange::of(parameter.argument), parameter.written}});
  for (auto &[parameter, access] : buffers)
    parameter->noAlias = llvm::none_of(buffers, [&](auto &other) {
      return other.first != parameter && findConflict(other.second, access);
    });
}

Kernel::Kernel(linalg::LinalgOp op) : op(op), nest(LoopNest::of(op)) {
  nest.orderBy([&](const Loop &loop) {
    int64_t bytes = 0;
    for (unsigned operand = 0; operand < loop.strides.size(); ++operand)
      bytes += getStrideBytes(loop, operand);
    return bytes;
  });
  nest.merge();

  getUsedValuesDefinedAbove(op->getRegions(), captures);
  for (OpOperand &operand : op->getOpOperands())
    addUse(*this, operand.get(), op.isDpsInit(&operand));
  DenseSet<Value> stored;
  op->walk([&](memref::StoreOp store) { stored.insert(store.getMemRef()); });
  for (Value capture : captures)
    addUse(*this, capture, stored.contains(capture));
  proveNoAlias(parameters);
}

int64_t Kernel::getStrideBytes(const Loop &loop, unsigned operand) const {
  return std::abs(loop.strides[operand]) *
         getElementBytes(getElementTypeOrSelf(op->getOperand(operand)));
}

int64_t Kernel::getTraffic(const Loop &loop) const {
  int64_t traffic = 0;
  for (OpOperand &operand : op->getOpOperands())
    traffic += (linalg::LinalgOp(op).isDpsInit(&operand) ? 2 : 1) *
               std::min(getStrideBytes(loop, operand.getOperandNumber()),
                        cacheLineBytes);
  return traffic;
}

bool Kernel::canHold(unsigned operand) const {
  const Parameter &parameter =
      parameters[parameterOf.at(op->getOperand(operand))];
  return parameter.noAlias && parameter.uses == 1 && nest.offsets[operand];
}

bool Kernel::separates(const Loop &loop, unsigned output) const {
  if (!nest.offsets[output])
    return loop.pinned &&
           llvm::is_contained(
               linalg::LinalgOp(op)
                   .getMatchingIndexingMap(&op->getOpOperand(output))
                   .getResults(),
               getAffineDimExpr(*loop.pinned, op->getContext()));

  SmallVector<const Loop *> byStride(llvm::make_pointer_range(nest.loops));
  auto stride = [&](const Loop *l) { return std::abs(l->strides[output]); };
  llvm::sort(byStride, [&](const Loop *a, const Loop *b) {
    return std::pair(stride(a), a == &loop) < std::pair(stride(b), b == &loop);
  });
  // Shorter strides must not add up to this one. Longer ones must either each
  // clear all that lies below, or all be multiples of something that does.
  int64_t extent = 1, ownExtent = 0, common = 0;
  bool nested = true;
  for (const Loop *other : byStride) {
    if (other == &loop && stride(other) < extent)
      return false;
    if (ownExtent) {
      nested &= stride(other) >= extent;
      common = std::gcd(common, stride(other));
    }
    extent += (other->size - 1) * stride(other);
    if (other == &loop)
      ownExtent = extent;
  }
  return nested || common >= ownExtent;
}

namespace {
/// Writes down all that a kernel's function depends on. Types, attributes and
/// names are unique in their context, so their addresses stand for them.
struct KeyWriter {
  explicit KeyWriter(const Kernel &kernel) : kernel(kernel) {}

  void add(int64_t word) {
    key.append(reinterpret_cast<const char *>(&word), sizeof word);
  }
  template <typename Unique>
    requires requires(Unique unique) { unique.getAsOpaquePointer(); }
  void add(Unique unique) {
    add(reinterpret_cast<intptr_t>(unique.getAsOpaquePointer()));
  }

  void addOutside(Value value) {
    Attribute constant;
    matchPattern(value, m_Constant(&constant));
    add(constant);
    add(kernel.parameterOf.lookup(value));
    add(getElementTypeOrSelf(value));
    add(isa<MemRefType>(value.getType()));
  }

  void define(ValueRange values) {
    add(values.size());
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      add(value.getType());
    }
  }

  void addRegion(Region &region) {
    add(region.empty());
    for (Block &block : region) {
      define(block.getArguments());
      for (Operation &op : block) {
        add(op.getName());
        add(op.getAttrDictionary());
        add(op.getNumOperands());
        for (Value operand : op.getOperands())
          add(numbers.at(operand));
        define(op.getResults());
        add(op.getNumRegions());
        for (Region &inner : op.getRegions())
          addRegion(inner);
      }
    }
  }

  const Kernel &kernel;
  std::string key;
  DenseMap<Value, int64_t> numbers;
};
} // namespace

std::string Kernel::getKey() const {
  KeyWriter writer(*this);
  linalg::LinalgOp linalg = op;
  writer.add(op->getNumOperands());
  for (auto [operand, offset] :
       llvm::zip_equal(op->getOpOperands(), nest.offsets)) {
    writer.addOutside(operand.get());
    writer.add(offset.has_value());
    writer.add(offset.value_or(0));
    if (!offset) {
      writer.add(operand.get().getType());
      writer.add(linalg.getMatchingIndexingMap(&operand));
    }
  }
  writer.add(nest.loops.size());
  for (const Loop &loop : nest.loops) {
    writer.add(loop.size);
    writer.add(loop.reduces);
    writer.add(loop.pinned ? *loop.pinned + 1 : 0);
    for (int64_t stride : loop.strides)
      writer.add(stride);
  }
  writer.define(captures.getArrayRef());
  for (Value capture : captures)
    writer.addOutside(capture);
  for (const Parameter &parameter : parameters)
    writer.add(parameter.noAlias);
  writer.addRegion(op->getRegion(0));
  return std::move(writer.key);
}

} // namespace mlir::shoal
