// RUN: shoal-opt %s --shoal-generalize --shoal-deduplicate | FileCheck %s --implicit-check-not=shoal.hash

!v = tensor<4xf32>

// The second pair is equal only once the first is merged.
// CHECK-LABEL: func.func @equal_chains_of_kernels_merge
// CHECK:         math.exp
// CHECK-NOT:     math.exp
// CHECK:         %[[Y:.+]] = linalg.generic
// CHECK:           math.sin
// CHECK:         return %[[Y]], %[[Y]]
func.func @equal_chains_of_kernels_merge(%x: !v) -> (!v, !v) {
  %a = math.exp %x : !v
  %b = math.exp %x : !v
  %c = math.sin %a : !v
  %d = math.sin %b : !v
  return %c, %d : !v, !v
}

// CHECK-LABEL: func.func @kernels_with_other_bodies_stay
// CHECK:         math.exp
// CHECK:         math.sin
func.func @kernels_with_other_bodies_stay(%x: !v) -> (!v, !v) {
  %a = math.exp %x : !v
  %b = math.sin %x : !v
  return %a, %b : !v, !v
}

// CHECK-LABEL: func.func @calls_with_effects_stay
// CHECK-COUNT-2: shoal.invoke "noise"
func.func @calls_with_effects_stay() -> (!v, !v) {
  %a = shoal.invoke "noise"() -> !v
  %b = shoal.invoke "noise"() -> !v
  return %a, %b : !v, !v
}
