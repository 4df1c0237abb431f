#include "ScalarPlaces.h"
#include "Transforms/Utils/Kernels.h"

#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Transforms/Compute/Passes.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_KEEPSCALARSONDEVICEPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {
using linalg::GenericOp;

/// Integers of a width that tensors lack are kept in an i64.
RankedTensorType getHomeType(Type scalar) {
  return RankedTensorType::get(
      {}, getRuntimeType(scalar) ? scalar
                                 : IntegerType::get(scalar.getContext(), 64));
}

Value toElement(OpBuilder &builder, Value scalar) {
  Type element = getHomeType(scalar.getType()).getElementType();
  if (element == scalar.getType())
    return scalar;
  return arith::ExtUIOp::create(builder, scalar.getLoc(), element, scalar);
}

Value fromElement(OpBuilder &builder, Value element, Type scalar) {
  if (element.getType() == scalar)
    return element;
  return arith::TruncIOp::create(builder, element.getLoc(), scalar, element);
}

/// Gives each scalar on the device a *home*, a 0-D tensor. Its users first get
/// a `tensor.extract` of that; then the kernels among them take the home as an
/// input. The extracts that are still used are the host's reads.
class Mover {
public:
  explicit Mover(func::FuncOp function)
      : function(function), places(function), builder(function.getContext()) {}

  void run() {
    for (const ScalarPlaces::Computation &computation : places.computations)
      if (places.isOnDevice(computation.op->getResult(0)))
        moveIntoKernel(computation.op);
    carryHomes();
    function.walk([&](tensor::InsertOp insert) { insertHome(insert); });
    function.walk([&](GenericOp kernel) { takeHomes(kernel); });
    for (auto [scalar, extract] : reads) {
      if (!scalar.use_empty())
        continue;
      if (scalar != extract)
        scalar.getDefiningOp()->erase();
      extract.erase();
    }
  }

private:
  /// Builds what stands for the scalar of that type that lives in `home`.
  Value read(Value home, Type type) {
    auto element =
        tensor::ExtractOp::create(builder, home.getLoc(), home, ValueRange());
    Value scalar = fromElement(builder, element, type);
    reads[scalar] = element;
    return scalar;
  }

  /// Null for a scalar of the host.
  Value getHome(Value scalar) {
    tensor::ExtractOp extract = reads.lookup(scalar);
    return extract ? extract.getTensor() : Value();
  }

  void moveIntoKernel(Operation *op) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(op);
        extract && extract.getIndices().empty()) {
      reads[extract] = extract;
      return;
    }
    Location loc = op->getLoc();
    builder.setInsertionPoint(op);
    SmallVector<Value> outputs;
    for (Type type : op->getResultTypes())
      outputs.push_back(createEmpty(builder, loc, getHomeType(type)));
    auto kernel = GenericOp::create(
        builder, loc, ValueRange(outputs).getTypes(), ValueRange(), outputs,
        SmallVector<AffineMap>(outputs.size(), builder.getEmptyAffineMap()),
        ArrayRef<utils::IteratorType>(),
        [](OpBuilder &, Location, ValueRange) {});
    for (auto [old, home] :
         llvm::zip_equal(op->getResults(), kernel.getResults()))
      old.replaceAllUsesWith(read(home, old.getType()));
    op->moveBefore(kernel.getBody(), kernel.getBody()->end());
    builder.setInsertionPointAfter(op);
    linalg::YieldOp::create(
        builder, loc, llvm::map_to_vector(op->getResults(), [&](Value result) {
          return toElement(builder, result);
        }));
  }

  /// Loops and branches pass on homes in place of scalars on the device.
  void carryHomes() {
    SetVector<Value> receivers;
    SmallVector<OpOperand *> sources;
    for (const ScalarPlaces::Flow &flow : places.flows)
      if (places.isOnDevice(flow.receivers.front())) {
        receivers.insert_range(flow.receivers);
        sources.push_back(flow.source);
      }
    for (Value receiver : receivers) {
      auto uses = llvm::to_vector(llvm::make_pointer_range(receiver.getUses()));
      Type type = receiver.getType();
      receiver.setType(getHomeType(type));
      builder.setInsertionPointAfterValue(receiver);
      Value scalar = read(receiver, type);
      for (OpOperand *use : uses)
        use->set(scalar);
    }
    for (OpOperand *source : sources) {
      builder.setInsertionPoint(source->getOwner());
      Value scalar = source->get(), home = getHome(scalar);
      source->set(home ? home
                       : createFill(builder, scalar.getLoc(),
                                    getHomeType(scalar.getType()),
                                    toElement(builder, scalar)));
    }
  }

  void insertHome(tensor::InsertOp insert) {
    Value home = getHome(insert.getScalar());
    if (!home)
      return;
    builder.setInsertionPoint(insert);
    SmallVector<OpFoldResult> offsets = getAsOpFoldResult(insert.getIndices());
    SmallVector<OpFoldResult> ones(offsets.size(), builder.getIndexAttr(1));
    insert->replaceAllUsesWith(tensor::InsertSliceOp::create(
        builder, insert.getLoc(), home, insert.getDest(), offsets, ones, ones));
    insert.erase();
  }

  void takeHomes(GenericOp kernel) {
    SetVector<Value> captures;
    getUsedValuesDefinedAbove(kernel.getRegion(), captures);
    SmallVector<AffineMap> maps = kernel.getIndexingMapsArray();
    for (Value scalar : captures) {
      Value home = getHome(scalar);
      if (!home)
        continue;
      int64_t position = kernel.getNumDpsInputs();
      kernel.getInputsMutable().append(home);
      maps.insert(maps.begin() + position,
                  AffineMap::get(maps.front().getNumDims(), 0, {},
                                 builder.getContext()));
      Value element = kernel.getBody()->insertArgument(
          position, cast<ShapedType>(home.getType()).getElementType(),
          scalar.getLoc());
      builder.setInsertionPointToStart(kernel.getBody());
      replaceAllUsesInRegionWith(
          scalar, fromElement(builder, element, scalar.getType()),
          kernel.getRegion());
    }
    kernel.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  }

  func::FuncOp function;
  ScalarPlaces places;
  OpBuilder builder;
  /// For each scalar that has a home, the op that reads it.
  DenseMap<Value, tensor::ExtractOp> reads;
};

struct KeepScalarsOnDevicePass final
    : impl::KeepScalarsOnDevicePassBase<KeepScalarsOnDevicePass> {
  void runOnOperation() override { Mover(getOperation()).run(); }
};

} // namespace
} // namespace mlir::shoal
