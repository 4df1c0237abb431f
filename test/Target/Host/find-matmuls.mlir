// RUN: shoal-opt %s --shoal-find-matmuls --split-input-file --verify-diagnostics | FileCheck %s

!m = memref<16x16xf32>

// CHECK-LABEL: func.func @zero_fill_is_dropped
// CHECK-NOT:     linalg.fill
// CHECK:         host.matmul %
func.func @zero_fill_is_dropped(%a: !m, %flat: memref<256xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%flat : memref<256xf32>)
  %c0 = arith.constant 0 : index
  %c = shoal.view %flat[%c0] : memref<256xf32> to !m
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  return
}

// CHECK-LABEL: func.func @fill_of_more_than_the_output_stays
// CHECK:         linalg.fill
// CHECK:         host.matmul accumulate
func.func @fill_of_more_than_the_output_stays(%a: !m, %flat: memref<496xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%flat : memref<496xf32>)
  %c0 = arith.constant 0 : index
  %c = shoal.view %flat[%c0] : memref<496xf32> to memref<16x16xf32, strided<[32, 1]>>
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : memref<16x16xf32, strided<[32, 1]>>)
  return
}

// CHECK-LABEL: func.func @fill_that_is_read_first_stays
// CHECK:         linalg.fill
// CHECK:         host.matmul accumulate
func.func @fill_that_is_read_first_stays(%a: !m, %c: !m) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : !m)
  linalg.copy ins(%c : !m) outs(%a : !m)
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  return
}

// CHECK-LABEL: func.func @output_that_overlaps_an_input_is_no_matmul
// CHECK-NOT:     host.matmul
// CHECK:         return
func.func @output_that_overlaps_an_input_is_no_matmul(%a: !m, %c: !m) {
  linalg.matmul ins(%a, %c : !m, !m) outs(%c : !m)
  return
}

// CHECK-LABEL: func.func @transposed_operand_is_a_strided_view
// CHECK:         host.matmul accumulate {{.*}} : memref<1x16x8xf32, strided<[0, 1, 16]>>, memref<1x8x16xf32>, memref<1x16x16xf32>
func.func @transposed_operand_is_a_strided_view(%a: memref<8x16xf32>, %b: memref<8x16xf32>, %c: !m) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>,
                                 affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : memref<8x16xf32>, memref<8x16xf32>) outs(%c : !m)
  return
}

// -----

func.func @tensors_are_refused(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
  // expected-error @below {{static strides and no offset, but got 'tensor<16x16xf32>'}}
  %y = linalg.matmul ins(%x, %x : tensor<16x16xf32>, tensor<16x16xf32>) outs(%x : tensor<16x16xf32>) -> tensor<16x16xf32>
  return %y : tensor<16x16xf32>
}
