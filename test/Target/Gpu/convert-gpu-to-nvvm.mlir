// RUN: shoal-opt %s --shoal-convert-gpu-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @host_keeps_its_math
// CHECK-NEXT:    math.sin
func.func @host_keeps_its_math(%x: f32) {
  %y = math.sin %x : f32
  return
}

module {
  // CHECK-LABEL: func.func @gpu_ops_become_nvvm
  // CHECK:         nvvm.read.ptx.sreg.tid.x
  // CHECK:         nvvm.barrier
  func.func @gpu_ops_become_nvvm() {
    %id = gpu.thread_id x
    gpu.barrier
    return
  }

  // CHECK-LABEL: func.func @libdevice_has_what_is_no_instruction
  // CHECK-NEXT:    llvm.call @__nv_sinf
  // CHECK-NEXT:    llvm.call @__nv_fmodf
  // CHECK-NEXT:    math.sqrt
  func.func @libdevice_has_what_is_no_instruction(%x: f32) {
    %0 = math.sin %x : f32
    %1 = arith.remf %x, %x : f32
    %2 = math.sqrt %x : f32
    return
  }

  // CHECK-LABEL: func.func @tensors_stay
  // CHECK-NEXT:    math.sin
  func.func @tensors_stay(%x: tensor<4xf32>) {
    %y = math.sin %x : tensor<4xf32>
    return
  }
}

// -----

module {
  module {
    func.func @kernel(%x: f8E5M2) {
      // expected-error @below {{failed to legalize operation 'math.sin'}}
      %y = math.sin %x : f8E5M2
      return
    }
  }
}
