// RUN: shoal-opt %s --shoal-find-matmuls | FileCheck %s

!m = memref<16x16xf32>

// CHECK-LABEL: func.func @zero_fill_is_dropped
// CHECK-NOT:     linalg.fill
// CHECK:         linalg.batch_matmul {accumulate = false}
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
// CHECK:         linalg.batch_matmul {accumulate = true}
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
// CHECK:         linalg.batch_matmul {accumulate = true}
func.func @fill_that_is_read_first_stays(%a: !m, %c: !m) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : !m)
  linalg.copy ins(%c : !m) outs(%a : !m)
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  return
}

// CHECK-LABEL: func.func @output_that_overlaps_an_input_is_no_matmul
// CHECK-NOT:     linalg.batch_matmul
// CHECK:         return
func.func @output_that_overlaps_an_input_is_no_matmul(%a: !m, %c: !m) {
  linalg.matmul ins(%a, %c : !m, !m) outs(%c : !m)
  return
}
