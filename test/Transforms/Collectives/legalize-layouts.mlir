// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-legalize-layouts | FileCheck %s
// RUN: shoal-opt %s --shoal-configure='replicas=2 extensions=cuts' --shoal-legalize-layouts | not grep -E 'linalg|tensor\.'

// CHECK-LABEL: func.func @whole_outer_pieces_stay
// CHECK-NEXT:    shoal.reduce_scatter add %arg0 dim 1
func.func @whole_outer_pieces_stay(%x: tensor<1x4x5xf32>) -> tensor<1x2x5xf32> {
  %y = shoal.reduce_scatter add %x dim 1 : tensor<1x4x5xf32> -> tensor<1x2x5xf32>
  return %y : tensor<1x2x5xf32>
}

// CHECK-LABEL: func.func @pad_and_transpose_before
// CHECK:         tensor.pad {{.*}} high[0, 1]
// CHECK:         linalg.transpose
// CHECK:         shoal.reduce_scatter add {{.*}} : tensor<2x3x3xf32> -> tensor<9xf32>
func.func @pad_and_transpose_before(%x: tensor<3x5xf32>) -> tensor<3x3xf32> {
  %y = shoal.reduce_scatter add %x dim 1 : tensor<3x5xf32> -> tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}

// CHECK-LABEL: func.func @transpose_and_trim_after
// CHECK:         shoal.all_gather %arg0 : tensor<3x3xf32> -> tensor<18xf32>
// CHECK:         linalg.transpose
// CHECK:         tensor.extract_slice {{.*}} [3, 5]
func.func @transpose_and_trim_after(%x: tensor<3x3xf32>) -> tensor<3x5xf32> {
  %y = shoal.all_gather %x dim 1 : tensor<3x3xf32> -> tensor<3x5xf32>
  return %y : tensor<3x5xf32>
}

// CHECK-LABEL: func.func @only_the_inner_side_is_transposed
// CHECK-NOT:     linalg.transpose
// CHECK:         shoal.all_to_all {{.*}} split 0 concat 0
// CHECK:         linalg.transpose
func.func @only_the_inner_side_is_transposed(%x: tensor<4x3xf32>) -> tensor<2x6xf32> {
  %y = shoal.all_to_all %x split 0 concat 1 : tensor<4x3xf32> -> tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}
