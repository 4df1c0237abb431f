// RUN: shoal-compile %s --replicas 1 --backend nccl --ptx %t.ptx
// RUN: FileCheck %s --input-file %t.ptx --implicit-check-not='atom.' --implicit-check-not=' red.'
// RUN: shoal-compile %s --replicas 1 --backend nccl --ptx %t.ptx --deterministic
// RUN: FileCheck %s --input-file %t.ptx --check-prefix=ORDERED --implicit-check-not=shfl

// CHECK:         .target sm_80
// CHECK:         ld.global.nc.v4.b32
// CHECK-COUNT-5: shfl.sync.bfly.b32
// CHECK:         st.shared
// CHECK:         bar.sync
// CHECK:         ld.shared

// ORDERED: ld.global.nc.v4.b32
func.func @main(%x: tensor<16x4096xf32>, %start: tensor<16xf32>) -> tensor<16xf32> {
  %sum = linalg.reduce {arith.addf} ins(%x : tensor<16x4096xf32>) outs(%start : tensor<16xf32>) dimensions = [1]
  return %sum : tensor<16xf32>
}
