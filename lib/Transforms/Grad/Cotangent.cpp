#include "Cotangent.h"
#include "Number.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

namespace mlir::shoal {

Value createZeros(TensorBuilder &builder, Type type) {
  Value zero =
      createZero(builder, builder.getLoc(), getElementTypeOrSelf(type));
  return isa<TensorType>(type)
             ? createFill(builder, builder.getLoc(), type, zero)
             : zero;
}

/// Applies `element` to scalars, or to the elements of tensors of one shape.
static Value apply(TensorBuilder &builder, ValueRange values,
                   TensorBuilder::Element element) {
  auto type = dyn_cast<ShapedType>(values[0].getType());
  return type ? builder.map(type, values, element) : element(values);
}

Value createSum(TensorBuilder &builder, Value first, Value second) {
  if (!first)
    return second;
  return apply(builder, {first, second}, [&](ValueRange x) -> Value {
    return Number(builder, x[0]) +
           Number(builder, convertLike(builder, x[1], x[0].getType()));
  });
}

Type getWideType(Type type) {
  if (auto tensor = dyn_cast<ShapedType>(type))
    return tensor.clone(getWideType(tensor.getElementType()));
  return type.isF16() || type.isBF16() ? Float32Type::get(type.getContext())
                                       : type;
}

Sharing::~Sharing() {
  for (Operation *op : replaced)
    op->erase();
}

void Sharing::replace(Operation *old, Operation *op) {
  old->replaceAllUsesWith(op->getResults().take_front(old->getNumResults()));
  old->dropAllReferences();
  old->remove();
  replaced.push_back(old);
}

Partition Sharing::getAlike(Partition partition, GroupAttr group) {
  Partition &alike = alikes[{partition.getKey(), group}];
  if (alike)
    return alike;
  std::map<std::vector<int32_t>, int64_t> numbers;
  std::vector<int64_t> keys(partitions.getReplicas());
  for (const auto &members : group.getGroups(partitions.getReplicas())) {
    std::vector<int32_t> classes;
    classes.reserve(members.size());
    for (int32_t member : members)
      classes.push_back(partition.getLabels()[member]);
    int64_t key = numbers.try_emplace(classes, numbers.size()).first->second;
    for (int32_t member : members)
      keys[member] = key;
  }
  return alike = partitions.byKey([&](int32_t id) { return keys[id]; });
}

ArrayRef<int32_t> Sharing::getSizes(Partition partition) {
  std::vector<int32_t> &found = sizes[partition.getKey()];
  if (found.empty()) {
    std::vector<int32_t> counts(partitions.getReplicas());
    for (int32_t label : partition.getLabels())
      ++counts[label];
    for (int32_t label : partition.getLabels())
      found.push_back(counts[label]);
  }
  return found;
}

Partition Sharing::bySize(Partition partition) {
  Partition &found = bySizes[partition.getKey()];
  if (!found)
    found =
        partitions.byKey([&](int32_t id) { return getSizes(partition)[id]; });
  return found;
}

/// This replica's entry of a table, as a scalar of the float type `type`.
Value Sharing::lookUp(TensorBuilder &builder, Type type, Partition equalWithin,
                      function_ref<double(int32_t)> entry) {
  if (equalWithin == partitions.all())
    return builder.scalar(type, entry(0));
  SmallVector<Attribute> entries;
  for (int32_t id : llvm::seq<int32_t>(partitions.getReplicas()))
    entries.push_back(builder.getFloatAttr(type, entry(id)));
  auto shape = RankedTensorType::get({partitions.getReplicas()}, type);
  Value table = arith::ConstantOp::create(
      builder, DenseElementsAttr::get(shape, entries));
  Value id = RankOp::create(builder, GroupAttr::all(builder.getContext()));
  Value own = tensor::ExtractOp::create(builder, table, id);
  return AssumeSharedOp::create(builder, own, partitions.getGroup(equalWithin));
}

/// The float type in which elements of `type` are scaled.
static Type getFactorType(Type type) {
  type = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType();
  return type.isF64() ? type : Float32Type::get(type.getContext());
}

static Value multiply(TensorBuilder &builder, Value value, Value factor) {
  return apply(builder, value, [&](ValueRange x) -> Value {
    return mapParts(builder, builder.getLoc(), x[0], [&](Value part) {
      Value product =
          Number(builder, widen(builder, part)) * Number(builder, factor);
      return builder.convert(product, part.getType());
    });
  });
}

Value Sharing::scale(TensorBuilder &builder, Value value,
                     ArrayRef<Partition> times, ArrayRef<Partition> over) {
  auto product = [&](ArrayRef<Partition> factors, int32_t id) {
    double result = 1;
    for (Partition factor : factors)
      result *= getSizes(factor)[id];
    return result;
  };
  auto ratio = [&](int32_t id) {
    return product(times, id) / product(over, id);
  };
  Partition equalWithin = partitions.all();
  for (Partition factor : llvm::concat<const Partition>(times, over))
    equalWithin = partitions.meet(equalWithin, bySize(factor));
  int64_t distinct =
      equalWithin == partitions.all() ? 1 : partitions.getReplicas();
  if (llvm::all_of(llvm::seq<int32_t>(distinct),
                   [&](int32_t id) { return ratio(id) == 1; }))
    return value;
  return multiply(
      builder, value,
      lookUp(builder, getFactorType(value.getType()), equalWithin, ratio));
}

Cotangent Sharing::narrow(TensorBuilder &builder, Cotangent term,
                          Partition limit) {
  Partition whole = partitions.meet(term.whole, limit);
  if (whole == term.whole)
    return term;
  return {scale(builder, term.value, whole, term.whole), whole};
}

Cotangent Sharing::merge(TensorBuilder &builder, ArrayRef<Cotangent> terms) {
  Cotangent sum{nullptr, partitions.all()};
  for (Cotangent term : terms)
    sum.whole = partitions.meet(sum.whole, term.whole);
  for (Cotangent term : terms)
    sum.value =
        createSum(builder, sum.value, narrow(builder, term, sum.whole).value);
  return sum;
}

/// Each group of `across` has one member from each class of `whole`. Ranking
/// them by that class makes all groups add the same terms in the same order.
GroupAttr Sharing::getSummingGroup(Partition across, Partition whole) {
  GroupAttr &group = summingGroups[{across.getKey(), whole.getKey()}];
  if (group)
    return group;
  int64_t replicas = partitions.getReplicas();
  MLIRContext *context = across.getKey().getContext();
  SmallVector<DenseI64ArrayAttr> listed;
  for (auto &members : partitions.getGroup(across).getGroups(replicas)) {
    llvm::sort(members, [&](int32_t a, int32_t b) {
      return whole.getLabels()[a] < whole.getLabels()[b];
    });
    listed.push_back(
        DenseI64ArrayAttr::get(context, llvm::to_vector_of<int64_t>(members)));
  }
  return group = GroupAttr::get(context, GroupForm::Listed, 1, 1, listed)
                     .getCanonical(replicas);
}

Value Sharing::allReduce(TensorBuilder &builder, Cotangent term,
                         Partition target) {
  OpBuilder::InsertionGuard guard(builder);
  if (term.value.getParentBlock() == builder.getInsertionBlock())
    builder.setInsertionPointAfterValue(term.value);
  Partition across = partitions.across(term.whole, target);
  if (!across) {
    term = narrow(builder, term, partitions.none());
    across = target;
  }
  Value tensor = term.value;
  bool isScalar = !isa<TensorType>(tensor.getType());
  if (isScalar)
    tensor = createFill(builder, builder.getLoc(),
                        RankedTensorType::get({}, tensor.getType()), tensor);
  Value sum = AllReduceOp::create(builder, Kind::Add, tensor,
                                  getSummingGroup(across, term.whole));
  return isScalar ? tensor::ExtractOp::create(builder, sum, ValueRange()) : sum;
}

Value Sharing::complete(TensorBuilder &builder, ArrayRef<Cotangent> terms,
                        Partition target) {
  Value sum;
  Terms partial;
  for (Cotangent term : terms) {
    term = narrow(builder, term, target);
    if (term.whole == target)
      sum = createSum(builder, sum, term.value);
    else
      partial.push_back(term);
  }
  if (partial.empty())
    return sum;
  return createSum(builder, sum,
                   allReduce(builder, merge(builder, partial), target));
}

} // namespace mlir::shoal
