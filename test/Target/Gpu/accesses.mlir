// RUN: shoal-compile %s --target a100 --ptx %t.ptx
// RUN: FileCheck %s --input-file %t.ptx
// RUN: shoal-compile %s --target h200 --ptx %t.ptx
// RUN: FileCheck %s --input-file %t.ptx --check-prefix=HOPPER

// CHECK:  .target sm_80
// HOPPER: .target sm_90
module attributes {shoal.replicas = 1} {
func.func @main(%x: memref<4096xf32>, %half: memref<4096xbf16>,
                %y: memref<4096xf32> {shoal.output}, %copy: memref<4096xbf16> {shoal.output},
                %pool: memref<0xi8> {shoal.pool}) -> (memref<4096xf32>, memref<4096xbf16>)
    attributes {shoal.pool_bytes = 0} {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %c1024 = arith.constant 1024 : index

  // A thread moves 16 bytes at once, and counts in 32 bits.
  // CHECK-LABEL: .entry kernel_0
  // CHECK-NOT:     {{ld|st}}.global
  // CHECK:         mul.wide.u32
  // CHECK:         ld.global.nc.v4.b32
  // CHECK-NOT:     {{ld|st}}.global
  // CHECK:         st.global.v4.b32
  // CHECK-NOT:     {{ld|st}}.global
  linalg.copy ins(%x : memref<4096xf32>) outs(%y : memref<4096xf32>)

  // CHECK-LABEL: .entry kernel_1
  // CHECK:         ld.global.nc.{{v4.b32|v2.b64}}
  // CHECK-NEXT:    {{(add.*[[:space:]]+)?}}st.global.{{v4.b32|v2.b64}}
  linalg.copy ins(%half : memref<4096xbf16>) outs(%copy : memref<4096xbf16>)

  // What is written is not read through the read-only cache, and nothing fuses.
  // CHECK-LABEL: .entry kernel_2
  // CHECK:         ld.global.v4.b32
  // CHECK-NOT:     fma
  // CHECK:         mul.rn.f32
  // CHECK:         add.rn.f32
  // CHECK:         div.rn.f32
  // CHECK:         sqrt.rn.f32
  // CHECK:         st.global.v4.b32
  linalg.map ins(%y : memref<4096xf32>) outs(%y : memref<4096xf32>) (%a: f32, %out: f32) {
    %b = arith.mulf %a, %a : f32
    %c = arith.addf %b, %a : f32
    %d = arith.divf %c, %a : f32
    %e = math.sqrt %d : f32
    linalg.yield %e : f32
  }

  // Chunks that start at multiples of 16 bytes are as good.
  // CHECK-LABEL: .entry kernel_3
  // CHECK:         ld.global.nc.v4.b32
  %front = shoal.view %x[%c0] : memref<4096xf32> to memref<64xf32>
  scf.for %offset = %c0 to %c1024 step %c256 {
    %chunk = shoal.view %y[%offset] : memref<4096xf32> to memref<64xf32>
    linalg.copy ins(%front : memref<64xf32>) outs(%chunk : memref<64xf32>)
  }

  // Others get a kernel of their own.
  // CHECK-LABEL: .entry kernel_4
  // CHECK-NOT:     .v{{[24]}}.
  // CHECK:         ret;
  scf.for %offset = %c4 to %c1024 step %c256 {
    %chunk = shoal.view %y[%offset] : memref<4096xf32> to memref<64xf32>
    linalg.copy ins(%front : memref<64xf32>) outs(%chunk : memref<64xf32>)
  }
  return %y, %copy : memref<4096xf32>, memref<4096xbf16>
}
}
