/// \file
/// The backward pass of one `shoal.grad`, as it is being built.

#ifndef SHOAL_TRANSFORMS_GRAD_BACKWARD_H
#define SHOAL_TRANSFORMS_GRAD_BACKWARD_H

#include "Activity.h"
#include "Cotangent.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::shoal {

class LocalGrad;

/// Holds the cotangents that are still to be passed on, and a builder at the
/// end of the backward ops. These may use any forward value: the rule for a
/// loop or a branch makes those of its body available afterwards.
///
/// The terms of an f16 or bf16 value add up in f32, and those of a long loop
/// in f64. They are rounded once, when they are passed on.
class Backward {
public:
  /// Builds before `end`.
  Backward(Operation *end, const Activity &activity, Sharing &sharing,
           const SymbolTable &symbols);

  /// Differentiates `ops` from the last to the first.
  LogicalResult sweep(llvm::iterator_range<Block::iterator> ops);
  /// Differentiates an op that sends nothing, with one call of `rule` for each
  /// partition that its results' cotangents are whole within.
  LogicalResult
  differentiateLocal(Operation *op,
                     function_ref<LogicalResult(LocalGrad &)> rule);

  /// Adds a term to the cotangent of `value`, if that needs one.
  void add(Value value, Cotangent term);
  /// Removes and returns the term of `value` that is whole within `whole`, so
  /// that more can be added in place. It is null if there is none yet, and
  /// may be wider than `value`.
  Value take(Value value, Partition whole);
  /// Removes and returns all terms of `value`, in its own type.
  Terms takeAll(Value value);
  /// Whether so many terms may meet in one element of `tensor` that it pays to
  /// widen all of its cotangent to add to a part.
  bool hasManyTerms(Value tensor) const;
  /// Removes all terms of `value` and returns their sum, or null.
  Cotangent takeComplete(Value value);
  /// Where `value` is equal among the replicas that run this scope together.
  Partition getEqual(Value value);

  /// While it lives, backward ops go to `block`, which mirrors the body of a
  /// loop or an arm of a branch.
  class Scope {
  public:
    Scope(Backward &backward, Region &forward, Block &block);
    Scope(const Scope &) = delete;
    ~Scope();

    /// In a loop, the terms of values from outside it. Each is added up over
    /// the iterations, in one of the block's last arguments.
    SmallVector<std::pair<Value, Partition>> totals;
    /// After the sweep, only values from outside have terms left.
    llvm::MapVector<Value, Terms> terms;
    /// The replicas that run the region together.
    Partition together;

  private:
    friend Backward;
    bool accumulates(Value value) const;
    bool readsEachRowOnce(Value tensor) const;
    /// The type in which the terms of all iterations keep their digits.
    Type getTotalType(Value value) const;

    Backward &backward;
    Region &forward;
    Block &block;
    Scope *outer;
    OpBuilder::InsertionGuard guard;
  };

  TensorBuilder builder;
  const Activity &activity;
  Sharing &sharing;
  const SymbolTable &symbols;

private:
  llvm::MapVector<Value, Terms> &getTerms() {
    return scope ? scope->terms : outermost;
  }
  bool canSumLater(Value result, ArrayRef<Value> inputs);
  bool isSummedAnyway(Value value);

  Scope *scope = nullptr;
  llvm::MapVector<Value, Terms> outermost;
  DenseMap<Value, bool> summedAnyway;
};

/// What the rule of a local op sees: plain values, as on a single replica.
class LocalGrad {
public:
  LocalGrad(Backward &backward, Partition whole)
      : backward(backward), builder(backward.builder), whole(whole) {}

  bool isActive(Value value) const { return backward.activity.isActive(value); }
  /// The cotangent of a result, or null.
  Value get(Value result) const { return cotangents.lookup(result); }
  void add(Value value, Value term) { backward.add(value, {term, whole}); }
  Value take(Value value) { return backward.take(value, whole); }

  Backward &backward;
  TensorBuilder &builder;

private:
  friend Backward;
  Partition whole;
  llvm::SmallDenseMap<Value, Value, 2> cotangents;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_BACKWARD_H
