#include "RowTotals.h"
#include "Transforms/Compute/Lowerings.h"
#include "Transforms/Utils/Kernels.h"
#include "Windows.h"

#include "Transforms/Utils/WideTotals.h"

namespace mlir::shoal {

RowTotals::RowTotals(TensorBuilder &builder, Value rows, Value keys,
                     int64_t keyCount)
    : builder(builder), sums(rows) {
  ShapedType type = getShapedType(rows), linkType = getShapedType(keys);
  int64_t count = type.getDimSize(0);
  end = arith::ConstantIntOp::create(builder, count, 32);
  zero = createZeros(builder, type.getElementType());
  Value everyKey = builder.map(linkType.clone({keyCount}), ValueRange(),
                               [&](ValueRange) { return getPosition(0); });
  firsts = findRows(everyKey, keys, /*onlyLater=*/false);

  Value links = findRows(keys, keys, /*onlyLater=*/true);
  for (int64_t summed = 1; summed < count; summed *= 2) {
    sums = builder.map(type, ValueRange(sums), [&](ValueRange own) {
      Value row = linalg::IndexOp::create(builder, 0);
      Value column = linalg::IndexOp::create(builder, 1);
      Value link = tensor::ExtractOp::create(builder, links, row);
      return createSum(builder, own[0], follow(sums, link, column, zero));
    });
    links = builder.map(linkType, ValueRange(links), [&](ValueRange link) {
      return follow(links, link[0], {}, end);
    });
  }
}

Value RowTotals::get(Value key, Value column) {
  return follow(sums, tensor::ExtractOp::create(builder, firsts, key), column,
                zero);
}

Value RowTotals::findRows(Value wanted, Value keys, bool onlyLater) {
  AffineMap both = builder.getMultiDimIdentityMap(2);
  SmallVector<AffineMap> maps{both.getMajorSubMap(1), both.getMinorSubMap(1),
                              both.getMajorSubMap(1)};
  SmallVector<utils::IteratorType> kinds{utils::IteratorType::parallel,
                                         utils::IteratorType::reduction};
  auto body = [&](OpBuilder &, Location, ValueRange x) {
    using namespace arith;
    Value row = getPosition(1);
    Value fits = CmpIOp::create(builder, CmpIPredicate::eq, x[0], x[1]);
    if (onlyLater)
      fits = AndIOp::create(
          builder, fits,
          CmpIOp::create(builder, CmpIPredicate::sgt, row, getPosition(0)));
    Value first = MinSIOp::create(builder, x[2],
                                  SelectOp::create(builder, fits, row, end));
    linalg::YieldOp::create(builder, first);
  };
  Value none = createFill(builder, builder.getLoc(), wanted.getType(), end);
  return linalg::GenericOp::create(builder, TypeRange(wanted.getType()),
                                   ValueRange{wanted, keys}, none, maps, kinds,
                                   body)
      .getResult(0);
}

Value RowTotals::follow(Value tensor, Value row, ValueRange column,
                        Value otherwise) {
  SmallVector<Value> place{createClamp(
      builder, builder.getLoc(),
      arith::IndexCastOp::create(builder, builder.getIndexType(), row),
      builder.getIndexAttr(getShapedType(tensor).getDimSize(0) - 1))};
  llvm::append_range(place, column);
  Value found = tensor::ExtractOp::create(builder, tensor, place);
  Value isEnd =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, row, end);
  return arith::SelectOp::create(builder, isEnd, otherwise, found);
}

Value RowTotals::getPosition(unsigned loop) {
  return arith::IndexCastOp::create(builder, builder.getI32Type(),
                                    linalg::IndexOp::create(builder, loop));
}

Value mergeRows(TensorBuilder &builder, Value rows, Value keys,
                int64_t keyCount) {
  ShapedType type = getShapedType(rows), keyType = getShapedType(keys);
  auto forEachRow = [&](Value start, function_ref<Value(Value, Value)> next) {
    return createCountedLoops(
        builder, builder.getLoc(), type.getDimSize(0), start,
        [&](OpBuilder &, ValueRange row, ValueRange carried) {
          return scf::ValueVector{next(row[0], carried[0])};
        })[0];
  };
  auto lookUp = [&](Value table, Value index) -> Value {
    return arith::IndexCastOp::create(
        builder, builder.getIndexType(),
        tensor::ExtractOp::create(builder, table, index));
  };
  Value lasts = forEachRow(createZeros(builder, keyType.clone({keyCount})),
                           [&](Value row, Value lasts) -> Value {
                             Value number = arith::IndexCastOp::create(
                                 builder, keyType.getElementType(), row);
                             return tensor::InsertOp::create(
                                 builder, number, lasts, lookUp(keys, row));
                           });
  Value sums = forEachRow(
      createZeros(builder, type.clone(getTypeInF64(type.getElementType()))),
      [&](Value row, Value sums) {
        Value term = Window(type).narrow(0, row, 1).read(builder, rows);
        return Window(type)
            .narrow(0, lookUp(lasts, lookUp(keys, row)), 1)
            .add(builder, term, sums);
      });
  return convertLike(builder, sums, type);
}

} // namespace mlir::shoal
