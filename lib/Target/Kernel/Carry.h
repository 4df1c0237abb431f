/// \file
/// Loops and branches that update values in place. Each carries the entries of
/// `held` that are not null: `build` finds the present values there, and leaves
/// the next.

#ifndef SHOAL_TARGET_KERNEL_CARRY_H
#define SHOAL_TARGET_KERNEL_CARRY_H

#include "mlir/IR/Builders.h"

namespace mlir::shoal {

void buildFor(ImplicitLocOpBuilder &b, Value begin, Value end, Value step,
              MutableArrayRef<Value> held, function_ref<void(Value)> build);

void buildIf(ImplicitLocOpBuilder &b, Value condition,
             MutableArrayRef<Value> held, function_ref<void()> build);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_KERNEL_CARRY_H
