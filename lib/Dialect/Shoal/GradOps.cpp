#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/GradOps.cpp.inc"

namespace mlir::shoal {

void ShoalDialect::addGradOps() {
  addOperations<
#define GET_OP_LIST
#include "shoal/Dialect/Shoal/GradOps.cpp.inc"
      >();
}

bool hasCotangent(Type type) {
  return isa<FloatType, ComplexType>(getElementTypeOrSelf(type));
}

/// Checks that `op` names a function with a body, and of the given type.
template <typename Op>
static LogicalResult verifyCallee(Op op, SymbolTableCollection &symbolTable,
                                  TypeRange arguments, TypeRange results) {
  auto callee = symbolTable.lookupNearestSymbolFrom<FunctionOpInterface>(
      op, op.getCalleeAttr());
  if (!callee || callee.isExternal())
    return op.emitOpError()
           << "expected a function with a body, but got " << op.getCalleeAttr();
  auto expected = FunctionType::get(op.getContext(), arguments, results);
  if (callee.getFunctionType() != expected)
    return op.emitOpError()
           << "expected " << op.getCalleeAttr() << " to have the type "
           << expected << ", but got " << callee.getFunctionType();
  return success();
}

static bool isRealScalar(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return isa<FloatType>(
      tensor && tensor.getRank() == 0 ? tensor.getElementType() : type);
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  size_t count = getWrt().size();
  if (getNumResults() <= count)
    return emitOpError() << "expected the callee's results and then " << count
                         << " gradients, but got " << getNumResults()
                         << " results";
  if (Type loss = getType(0); !isRealScalar(loss))
    return emitOpError() << "expected a float scalar to differentiate, but got "
                         << loss << "; reduce it first";

  DenseSet<int64_t> seen;
  for (auto [index, gradient] :
       llvm::zip_equal(getWrt(), getResults().take_back(count))) {
    if (index < 0 || index >= getNumOperands() || !seen.insert(index).second)
      return emitOpError() << "expected distinct argument numbers below "
                           << getNumOperands() << " after wrt, but got "
                           << index;
    Type type = getOperand(index).getType();
    if (!hasCotangent(type))
      return emitOpError() << "expected argument " << index
                           << " to hold floats or complex numbers, but got "
                           << type;
    if (gradient.getType() != type)
      return emitOpError() << "expected the gradient of argument " << index
                           << " to be " << type << ", but got "
                           << gradient.getType();
  }
  return verifyCallee(*this, symbolTable, getOperandTypes(),
                      TypeRange(getResultTypes()).drop_back(count));
}

LogicalResult
RecomputeOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return verifyCallee(*this, symbolTable, getOperandTypes(), getResultTypes());
}

LogicalResult
CustomGradOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  for (Value value : llvm::concat<Value>(getValues(), getInputs()))
    if (!hasCotangent(value.getType()))
      return emitOpError() << "expected floats or complex numbers, but got "
                           << value.getType();
  SmallVector<Type> arguments(getSaved().getTypes());
  llvm::append_range(arguments, getResultTypes());
  return verifyCallee(*this, symbolTable, arguments, getInputs().getTypes());
}

} // namespace mlir::shoal
