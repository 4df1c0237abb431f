/// \file
/// The rewrites of `shoal-simplify`. Each looks at one op and at what feeds it,
/// and remarks on it if it has the rewrite's shape.

#ifndef SHOAL_TRANSFORMS_SIMPLIFY_SIMPLIFIER_H
#define SHOAL_TRANSFORMS_SIMPLIFY_SIMPLIFIER_H

#include "Elementwise.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Equality.h"
#include "shoal/Analysis/Remarks.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

class Simplifier {
public:
  Simplifier(func::FuncOp function, bool deterministic);
  void run();

private:
  /// An operand of a sum, and the reduction of which it is a multiple, if any.
  struct Term {
    Value value;
    Reduction reduction;
    /// Why the reduction cannot wait until after the sum, or nothing.
    StringRef obstacle;
  };

  /// These three read the analysis, so they run before anything changes.
  bool canBeLocal(Collective op, Equality &equality);
  bool gathersItsSlice(AllGatherOp op, Equality &equality);
  void noteFactors(Operation *op, Equality &equality);
  static void makeLocal(Collective op);

  void scatter(SliceOp slice, AllReduceOp sum);
  void cancel(SliceOp slice, AllGatherOp gather);
  void narrow(Collective op);
  void merge(AllReduceOp outer, AllReduceOp inner);
  void sum(Operation *op);
  void hoist(scf::ForOp loop, unsigned index);
  /// The `all_reduce` of which `term` is a multiple, if any. Sets `obstacle` if
  /// it is more than that.
  AllReduceOp findReduction(Value term, Operation *user, StringRef &obstacle);
  Term findTerm(Value value, Operation *user);
  /// A term of `total`, if that is a sum for `user` alone. Flips `subtracts` if
  /// the term is subtracted.
  Term findTermIn(Value total, Operation *user, bool &subtracts);

  /// Why a sum of the results of such ops is not their result for a sum, or
  /// nothing if it is.
  StringRef whyNotLinear(Reduction op) const;
  bool mustKeepOrder(Reduction op) const {
    return deterministic && dependsOnOrder(op);
  }
  static constexpr StringLiteral keepsOrder =
      "--deterministic keeps the order of float reductions";
  static constexpr StringLiteral hasOtherUses = "the reduction has other uses";

  /// Remarks on a rewrite that only its cost decides, and returns the verdict.
  static bool pays(Operation *op, StringRef rewrite, StringRef what,
                   double beforeUs, double afterUs);

  func::FuncOp function;
  bool deterministic;
  CostModel costs;
  Partitions partitions;
  /// For each product and quotient, where its operands are equal.
  DenseMap<Operation *, SmallVector<Partition, 2>> factors;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SIMPLIFY_SIMPLIFIER_H
