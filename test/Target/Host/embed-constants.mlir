// RUN: shoal-opt %s --shoal-embed-constants --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-NOT:   memref.global
// CHECK-LABEL: func.func @booleans_are_bytes
// CHECK:       llvm.mlir.global private constant @constant.0("\01\00\01") {{.*}}alignment = 256
// CHECK-NOT:   global
memref.global constant @unused : memref<2xf32> = dense<1.0>
memref.global constant @mask : memref<3xi1> = dense<[true, false, true]>
func.func @booleans_are_bytes() {
  %mask = memref.get_global @mask : memref<3xi1>
  return
}

// -----

// expected-error @below {{expected a constant with a dense or dense_resource value}}
memref.global @variable : memref<2xf32> = dense<1.0>
func.func @main() {
  %x = memref.get_global @variable : memref<2xf32>
  return
}

// -----

// expected-error @below {{expected 8 bytes in the resource 'lost', but got 0}}
memref.global constant @weights : memref<2xf32> = dense_resource<lost>
func.func @main() {
  %x = memref.get_global @weights : memref<2xf32>
  return
}

// -----

// expected-error @below {{expected a contiguous buffer}}
memref.global constant @gaps : memref<2xf32, strided<[2]>> = dense<1.0>
func.func @main() {
  %x = memref.get_global @gaps : memref<2xf32, strided<[2]>>
  return
}

// -----

// expected-error @below {{bytes of constants, but got 4000000000; pass large tensors as arguments}}
memref.global constant @huge : memref<1000000000xf32> = dense<1.0>
func.func @main() {
  %x = memref.get_global @huge : memref<1000000000xf32>
  return
}

// -----

// expected-error @below {{expected elements of i1, an integer of 8}}
memref.global constant @nibbles : memref<2xi4> = dense<1>
func.func @main() {
  %x = memref.get_global @nibbles : memref<2xi4>
  return
}
