#include "ReplicaConstants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
namespace {
using namespace arith;

/// Gives nothing where upstream leaves the result undefined.
using Arithmetic = std::function<std::optional<APInt>(APInt a, APInt b)>;

/// Returns `rule` for the operands that `isDefined` takes.
Arithmetic only(bool (*isDefined)(const APInt &, const APInt &),
                APInt (*rule)(const APInt &, const APInt &)) {
  return [=](const APInt &a, const APInt &b) {
    return isDefined(a, b) ? std::optional(rule(a, b)) : std::nullopt;
  };
}

/// Upstream's folders do the same, but make an attribute of every number.
Arithmetic getArithmetic(Operation *op) {
  using namespace llvm::APIntOps;
  using X = const APInt &;
  auto always = [](X, X) { return true; };
  auto divides = [](X, X b) { return !b.isZero(); };
  auto dividesSigned = [](X a, X b) {
    return !b.isZero() && !(a.isMinSignedValue() && b.isAllOnes());
  };
  auto shifts = [](X a, X b) { return b.ult(a.getBitWidth()); };
  constexpr auto up = APInt::Rounding::UP, down = APInt::Rounding::DOWN;

#define SHOAL_RULE(Op, isDefined, result)                                      \
  if (isa<Op>(op))                                                             \
  return only(isDefined, [](X a, X b) -> APInt { return result; })
  SHOAL_RULE(AddIOp, always, a + b);
  SHOAL_RULE(SubIOp, always, a - b);
  SHOAL_RULE(MulIOp, always, a * b);
  SHOAL_RULE(AndIOp, always, a & b);
  SHOAL_RULE(OrIOp, always, a | b);
  SHOAL_RULE(XOrIOp, always, a ^ b);
  SHOAL_RULE(MinSIOp, always, smin(a, b));
  SHOAL_RULE(MaxSIOp, always, smax(a, b));
  SHOAL_RULE(MinUIOp, always, umin(a, b));
  SHOAL_RULE(MaxUIOp, always, umax(a, b));
  SHOAL_RULE(DivUIOp, divides, a.udiv(b));
  SHOAL_RULE(RemUIOp, divides, a.urem(b));
  SHOAL_RULE(CeilDivUIOp, divides, RoundingUDiv(a, b, up));
  SHOAL_RULE(DivSIOp, dividesSigned, a.sdiv(b));
  SHOAL_RULE(RemSIOp, dividesSigned, a.srem(b));
  SHOAL_RULE(CeilDivSIOp, dividesSigned, RoundingSDiv(a, b, up));
  SHOAL_RULE(FloorDivSIOp, dividesSigned, RoundingSDiv(a, b, down));
  SHOAL_RULE(ShLIOp, shifts, a.shl(b));
  SHOAL_RULE(ShRUIOp, shifts, a.lshr(b));
  SHOAL_RULE(ShRSIOp, shifts, a.ashr(b));
#undef SHOAL_RULE

  if (auto compare = dyn_cast<CmpIOp>(op))
    return [predicate = compare.getPredicate()](X a, X b) {
      return APInt(1, applyCmpPredicate(predicate, a, b));
    };
  // The caller cuts a result to its width.
  if (isa<ExtSIOp, TruncIOp, IndexCastOp>(op))
    return [](X a, X) { return a; };
  if (isa<ExtUIOp, IndexCastUIOp>(op))
    return [](X a, X) { return a.zext(64); };
  return nullptr;
}

/// The bits of an integer or of a tensor's integers, and otherwise 0.
unsigned getWidth(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (type.isIndex())
    return 64;
  return type.isInteger() ? type.getIntOrFloatBitWidth() : 0;
}

} // namespace

ReplicaConstant ReplicaConstants::map(ArrayRef<Attribute> name,
                                      ArrayRef<ReplicaConstant> operands,
                                      Rule rule) {
  if (operands.empty() || llvm::is_contained(operands, ReplicaConstant()))
    return {};
  MLIRContext *context = operands.front().getContext();
  auto question = llvm::to_vector(name);
  llvm::append_range(question, operands);
  auto [known, isNew] = results.try_emplace(ArrayAttr::get(context, question));
  if (!isNew)
    return known->second;

  auto columns = llvm::to_vector_of<ArrayRef<int64_t>>(operands);
  bool differs = llvm::any_of(
      columns, [](ArrayRef<int64_t> column) { return column.size() > 1; });
  SmallVector<int64_t> row(operands.size());
  SmallVector<int64_t> numbers(differs ? partitions.getReplicas() : 1);
  for (int32_t replica = 0; int64_t &number : numbers) {
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = getOn(columns[i], replica);
    std::optional<int64_t> result = rule(row);
    if (!result)
      return {};
    number = *result;
    ++replica;
  }
  if (llvm::all_equal(numbers))
    numbers.resize(1);
  return known->second = ReplicaConstant::get(context, numbers);
}

ReplicaConstant ReplicaConstants::getRanks(GroupAttr group) {
  ReplicaConstant &known = results[group];
  if (known)
    return known;
  std::vector<int64_t> ranks(partitions.getReplicas());
  for (const auto &members : group.getGroups(partitions.getReplicas()))
    for (int64_t rank = 0; int32_t member : members)
      ranks[member] = rank++;
  return known = ReplicaConstant::get(group.getContext(), ranks);
}

ReplicaConstant
ReplicaConstants::evaluate(Operation *op,
                           function_ref<ReplicaConstant(Value)> lookUp) {
  unsigned width = op->getNumResults() == 1 ? getWidth(op->getResult(0)) : 0;
  if (width == 0 || width > 64 || op->getNumRegions() > 0)
    return {};
  if (auto rank = dyn_cast<RankOp>(op))
    return getRanks(rank.getGroup());
  if (APInt value; matchPattern(op, m_ConstantInt(&value)))
    return ReplicaConstant::get(op->getContext(), {value.getSExtValue()});

  auto operands = llvm::map_to_vector(op->getOperands(), lookUp);
  Attribute name = op->getName().getIdentifier();
  if (isa<SelectOp>(op))
    return map(name, operands,
               [](ArrayRef<int64_t> x) { return x[0] ? x[1] : x[2]; });

  if (DenseIntElementsAttr table;
      isa<tensor::ExtractOp>(op) &&
      matchPattern(op->getOperand(0), m_Constant(&table)))
    return map(table, ArrayRef(operands).drop_front(),
               [&](ArrayRef<int64_t> x) -> std::optional<int64_t> {
                 auto index = llvm::to_vector_of<uint64_t>(x);
                 if (!ElementsAttr::isValidIndex(table.getType(), index))
                   return std::nullopt;
                 return table.getValues<APInt>()[index].getSExtValue();
               });

  if (operands.empty() || llvm::is_contained(operands, ReplicaConstant()))
    return {};
  Arithmetic rule = getArithmetic(op);
  if (!rule)
    return {};
  unsigned from = getWidth(op->getOperand(0));
  auto compare = dyn_cast<CmpIOp>(op);
  int64_t predicate = compare ? int64_t(compare.getPredicate()) : 0;
  return map({name, DenseI64ArrayAttr::get(op->getContext(),
                                           {from, width, predicate})},
             operands, [&](ArrayRef<int64_t> x) -> std::optional<int64_t> {
               std::optional<APInt> result = rule(APInt(from, x.front(), true),
                                                  APInt(from, x.back(), true));
               if (!result)
                 return std::nullopt;
               return llvm::SignExtend64(result->getSExtValue(), width);
             });
}

ReplicaConstant ReplicaConstants::computeTripCount(ReplicaConstant begin,
                                                   ReplicaConstant end,
                                                   ReplicaConstant step) {
  return map({}, {begin, end, step},
             [](ArrayRef<int64_t> x) -> std::optional<int64_t> {
               int64_t span = 0;
               if (x[2] <= 0 || llvm::SubOverflow(x[1], x[0], span))
                 return std::nullopt;
               return span > 0 ? llvm::divideCeilSigned(span, x[2]) : 0;
             });
}

Partition ReplicaConstants::getPartition(ReplicaConstant constant) {
  ArrayRef<int64_t> numbers = constant;
  if (numbers.size() == 1)
    return partitions.all();
  Partition &known = classes[constant];
  if (!known)
    known = partitions.byKey([&](int32_t replica) { return numbers[replica]; });
  return known;
}

} // namespace mlir::shoal
