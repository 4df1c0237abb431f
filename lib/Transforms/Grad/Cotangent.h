/// \file
/// Cotangents that are spread over replicas, and the sums that gather them.

#ifndef SHOAL_TRANSFORMS_GRAD_COTANGENT_H
#define SHOAL_TRANSFORMS_GRAD_COTANGENT_H

#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/Equality.h"

namespace mlir::shoal {

/// One term of the derivative of the loss by some value `v`. It is equal within
/// each class of `whole`, as `v` is, and counts once per class: the loss
/// changes by the sum, over the classes, of `value` times the change in `v`.
///
/// So local work never changes `whole`. Making it finer only scales the term,
/// and making it coarser is the one thing that takes an all-reduce.
struct Cotangent {
  Value value;
  Partition whole;
};

/// Terms to be added up, no two with the same `whole`.
using Terms = SmallVector<Cotangent, 1>;

/// A zero of the type of a tensor or a scalar.
Value createZeros(TensorBuilder &builder, Type type);
/// Adds two tensors or scalars, of which the first may be null, in the first's
/// element type.
Value createSum(TensorBuilder &builder, Value first, Value second);

/// The type of a tensor or a scalar, with f32 in place of f16 or bf16.
Type getWideType(Type type);
/// Extends or rounds a tensor or a scalar to the element type of `model`.
inline Value convertLike(TensorBuilder &builder, Value value, Type model) {
  return builder.convert(value, getElementTypeOrSelf(model));
}
inline Value widen(TensorBuilder &builder, Value value) {
  return convertLike(builder, value, getWideType(value.getType()));
}

/// Knows where the forward values are equal, and moves cotangents between
/// partitions.
class Sharing {
public:
  explicit Sharing(func::FuncOp function)
      : equality(function), partitions(equality.getPartitions()) {}
  Sharing(const Sharing &) = delete;
  ~Sharing();

  Partition of(Value value) { return equality.of(value); }
  /// Puts `op` in the place of `old`, whose results its first ones are.
  void replace(Operation *old, Operation *op);

  /// The replicas whose groups hold the same classes of `partition`, rank by
  /// rank. A collective gives such groups the same results.
  Partition getAlike(Partition partition, GroupAttr group);
  /// The replicas whose classes have the same size.
  Partition bySize(Partition partition);
  bool hasOneSize(Partition partition) {
    return bySize(partition) == partitions.all();
  }

  /// Multiplies by the sizes of a replica's classes in `times`, and divides by
  /// those in `over`.
  Value scale(TensorBuilder &builder, Value value, ArrayRef<Partition> times,
              ArrayRef<Partition> over);
  /// Restates a term so that it is whole only within `limit`. Nothing is sent.
  Cotangent narrow(TensorBuilder &builder, Cotangent term, Partition limit);
  /// Makes one term of several, which must not be none. Nothing is sent.
  Cotangent merge(TensorBuilder &builder, ArrayRef<Cotangent> terms);
  /// The sum of `terms`, whole within `target`, or null for no terms. It takes
  /// at most one all-reduce, which starts as soon as its operand is there.
  Value complete(TensorBuilder &builder, ArrayRef<Cotangent> terms,
                 Partition target);

  Equality equality;
  Partitions &partitions;

private:
  ArrayRef<int32_t> getSizes(Partition partition);
  Value lookUp(TensorBuilder &builder, Type type, Partition equalWithin,
               function_ref<double(int32_t replica)> entry);
  GroupAttr getSummingGroup(Partition across, Partition whole);
  Value allReduce(TensorBuilder &builder, Cotangent term, Partition target);

  /// These are kept, so that no new value is taken for one of theirs.
  SmallVector<Operation *> replaced;

  DenseMap<Attribute, std::vector<int32_t>> sizes;
  DenseMap<Attribute, Partition> bySizes;
  DenseMap<std::pair<Attribute, Attribute>, Partition> alikes;
  DenseMap<std::pair<Attribute, Attribute>, GroupAttr> summingGroups;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_COTANGENT_H
