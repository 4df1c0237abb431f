// RUN: shoal-opt %s --shoal-pin-equality | FileCheck %s
// RUN: shoal-opt %s --shoal-configure=extensions=rank_order --shoal-pin-equality | FileCheck %s --check-prefix=ORDERED

// ORDERED-NOT: shoal.all_to_all

!v = tensor<6xf32>
#all = #shoal.group<all>

module attributes {shoal.replicas = 6} {

// CHECK-LABEL: func.func @result
// CHECK:       shoal.all_reduce add {{.*}} over <consecutive 2>
// CHECK:       shoal.all_to_all {{.*}} over <orthogonal 3>
// CHECK:       shoal.all_gather {{.*}} over <orthogonal 3>
// CHECK:       shoal.all_reduce mean {{.*}} over <orthogonal 3>
func.func @result(%x: !v) -> (!v {shoal.shared = #all}, !v) {
  %rows = shoal.all_reduce add %x over <consecutive 2> : !v
  %grid = shoal.all_reduce add %rows over <orthogonal 3> : !v
  %unchecked = shoal.all_reduce mean %rows over <orthogonal 3> : !v
  return %grid, %unchecked : !v, !v
}

// CHECK-LABEL: func.func @branch
// CHECK:       shoal.all_to_all {{.*}} over <orthogonal 3>
// CHECK:       scf.if
func.func @branch(%x: tensor<f32> {shoal.shared = #shoal.group<consecutive 2>}) {
  %sum = shoal.all_reduce add %x over <orthogonal 3> : tensor<f32>
  %loss = tensor.extract %sum[] : tensor<f32>
  %limit = arith.constant 1.0 : f32
  %high = arith.cmpf ogt, %loss, %limit : f32
  scf.if %high {
    %max = shoal.all_reduce max %x : tensor<f32>
  }
  return
}

// CHECK-LABEL: func.func @made_equal_later
// CHECK-NOT:   shoal.all_to_all
func.func @made_equal_later(%x: !v {shoal.shared = #shoal.group<consecutive 2>})
    -> (!v {shoal.shared = #all}, !v {shoal.shared = #all}) {
  %sum = shoal.all_reduce add %x over <orthogonal 3> : !v
  %zero = arith.constant 0 : index
  %copy = shoal.broadcast %sum root %zero : !v
  %exact = shoal.all_reduce max %x over <orthogonal 3> : !v
  return %copy, %exact : !v, !v
}

}
