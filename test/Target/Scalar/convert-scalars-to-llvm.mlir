// RUN: shoal-opt %s --shoal-convert-scalars-to-llvm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: llvm.func @libm_has_what_llvm_lacks
// CHECK:         llvm.call @erff(%arg0)
// CHECK:         llvm.call @cbrt(%arg1)
// CHECK:         llvm.intr.sqrt(%arg1)
func.func @libm_has_what_llvm_lacks(%x: f32, %y: f64) {
  %0 = math.erf %x : f32
  %1 = math.cbrt %y : f64
  %2 = math.sqrt %y : f64
  return
}

// CHECK-LABEL: llvm.func @bf16_moves_as_bits(%arg0: i1, %arg1: i16, %arg2: i16) -> i16
func.func @bf16_moves_as_bits(%c: i1, %x: bf16, %y: bf16) -> bf16 {
  %z = arith.select %c, %x, %y : bf16
  return %z : bf16
}

// CHECK-LABEL: llvm.func @switch_compares_all_64_bits
// CHECK:         %[[LABEL:.+]] = llvm.mlir.constant(4294967296 : index)
// CHECK:         llvm.icmp "eq" %arg0, %[[LABEL]] : i64
// CHECK:         llvm.switch
func.func @switch_compares_all_64_bits(%i: index) {
  scf.index_switch %i
  case 4294967296 {
    scf.yield
  }
  default {
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{expected scalars and pointers, but got 'tensor<4xf32>'}}
  %y = math.erf %x : tensor<4xf32>
  return
}

// -----

func.func @main(%x: bf16) {
  // expected-error @below {{expected shoal-expand-math to have rewritten arithmetic on 'bf16'}}
  %y = arith.addf %x, %x : bf16
  return
}

// -----

func.func @main(%x: f16) {
  // expected-error @below {{failed to legalize operation 'math.erf'}}
  %y = math.erf %x : f16
  return
}

// -----

func.func @main(%c: i1) {
  affine.for %i = 0 to 2 {
    // expected-error @below {{'scf.if' op has no lowering to branches}}
    scf.if %c {
    }
  }
  return
}

// -----

func.func @main() {
  // expected-error @below {{failed to legalize operation 'host.poll'}}
  host.poll
  return
}
