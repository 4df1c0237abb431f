// RUN: env CUDA_HOME=%t.none shoal-compile %s --replicas 1 --target a100 --entry common --ptx %t.ptx
// RUN: FileCheck %s --input-file %t.ptx --check-prefix=COMMON
// RUN: env CUDA_HOME=%t.none not shoal-compile %s --replicas 1 --target a100 --entry rare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MISSING

// RUN: mkdir -p %t.bad/nvvm/libdevice
// RUN: echo text > %t.bad/nvvm/libdevice/libdevice.10.bc
// RUN: env CUDA_HOME=%t.bad not shoal-compile %s --replicas 1 --target a100 --entry rare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DAMAGED
// RUN: echo | llvm-as -o %t.bad/nvvm/libdevice/libdevice.10.bc
// RUN: env CUDA_HOME=%t.bad not shoal-compile %s --replicas 1 --target a100 --entry rare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNRESOLVED

// The common f32 functions need no toolkit.
// COMMON:     .entry
// COMMON-NOT: call
func.func @common(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = math.exp %x : tensor<8xf32>
  %b = math.log %a : tensor<8xf32>
  %c = math.tanh %b : tensor<8xf32>
  %d = math.erf %c : tensor<8xf32>
  %e = math.rsqrt %d : tensor<8xf32>
  return %e : tensor<8xf32>
}

func.func @rare(%x: tensor<8xf32>) -> tensor<8xf32> {
  // MISSING:    libdevice.mlir:[[@LINE+3]]:8: error: expected NVIDIA's libdevice for __nv_sinf, but found no {{.*}}.none/nvvm/libdevice/libdevice.10.bc; set CUDA_HOME
  // DAMAGED:    libdevice.mlir:[[@LINE+2]]:8: error: expected NVIDIA's libdevice for __nv_sinf, but cannot read {{.*}}libdevice.10.bc{{.*}}; set CUDA_HOME
  // UNRESOLVED: error: expected libdevice to define '__nv_sinf'; set CUDA_HOME
  %a = math.sin %x : tensor<8xf32>
  return %a : tensor<8xf32>
}
