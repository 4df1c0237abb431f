// RUN: shoal-opt %s --shoal-lower-buffers | FileCheck %s

// CHECK-LABEL: func.func @views_and_indices_add_up
// CHECK:         %[[VIEW:.+]] = llvm.getelementptr inbounds %arg0[%c8_i64] {{.*}}, i8
// CHECK:         %[[I:.+]] = arith.index_cast %arg1
// CHECK:         %[[ELEMENT:.+]] = llvm.getelementptr inbounds %[[VIEW]][%[[I]]] {{.*}}, !llvm.array<20 x i8>
// CHECK:         llvm.load %[[ELEMENT]] : !llvm.ptr -> f32
// CHECK-NOT:     memref
func.func @views_and_indices_add_up(%p: !llvm.ptr, %i: index) -> f32 {
  %c8 = arith.constant 8 : index
  %matrix = builtin.unrealized_conversion_cast %p : !llvm.ptr to memref<3x5xf32>
  %column = shoal.view %matrix[%c8] : memref<3x5xf32> to memref<3xf32, strided<[5]>>
  %x = memref.load %column[%i] : memref<3xf32, strided<[5]>>
  return %x : f32
}

// CHECK-LABEL: func.func @boolean_is_a_byte
// CHECK:         %[[BYTE:.+]] = arith.extui %arg1 : i1 to i8
// CHECK:         llvm.store %[[BYTE]], %arg0
// CHECK:         %[[BACK:.+]] = llvm.load %arg0 : !llvm.ptr -> i8
// CHECK:         arith.cmpi ne, %[[BACK]]
func.func @boolean_is_a_byte(%p: !llvm.ptr, %x: i1) -> i1 {
  %slot = builtin.unrealized_conversion_cast %p : !llvm.ptr to memref<i1>
  memref.store %x, %slot[] : memref<i1>
  %y = memref.load %slot[] : memref<i1>
  return %y : i1
}

// CHECK-LABEL: func.func @odd_width_takes_a_power_of_two
// CHECK:         arith.extui %arg1 : i17 to i32
// CHECK:         arith.trunci %{{.+}} : i32 to i17
func.func @odd_width_takes_a_power_of_two(%p: !llvm.ptr, %x: i17) -> i17 {
  %slot = builtin.unrealized_conversion_cast %p : !llvm.ptr to memref<i17>
  memref.store %x, %slot[] : memref<i17>
  %y = memref.load %slot[] : memref<i17>
  return %y : i17
}

// CHECK-LABEL: func.func @complex_number_is_two_parts
// CHECK:         %[[RE:.+]] = llvm.load %arg0 : !llvm.ptr -> f64
// CHECK:         %[[NEXT:.+]] = llvm.getelementptr inbounds %arg0[%c1_i64] {{.*}}, !llvm.array<8 x i8>
// CHECK:         %[[IM:.+]] = llvm.load %[[NEXT]]
// CHECK:         complex.create %[[RE]], %[[IM]]
func.func @complex_number_is_two_parts(%p: !llvm.ptr) -> complex<f64> {
  %slot = builtin.unrealized_conversion_cast %p : !llvm.ptr to memref<complex<f64>>
  %y = memref.load %slot[] : memref<complex<f64>>
  return %y : complex<f64>
}

// CHECK-LABEL: func.func @other_memrefs_stay
// CHECK-COUNT-3: memref.load
func.func @other_memrefs_stay(%argument: memref<4xf32>, %p: !llvm.ptr, %i: index) {
  %x = memref.load %argument[%i] : memref<4xf32>
  %dynamic = builtin.unrealized_conversion_cast %p : !llvm.ptr to memref<?xf32>
  %y = memref.load %dynamic[%i] : memref<?xf32>
  %unknown = builtin.unrealized_conversion_cast to memref<4xf32>
  %z = memref.load %unknown[%i] : memref<4xf32>
  return
}
