// RUN: shoal-opt %s --shoal-call-runtime='compute-capability=90 tf32' --shoal-lower-buffers --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=shoal_most_parts

// A launch passes the address of each argument.
// CHECK-LABEL: func.func @shoal_step(
// CHECK:         llvm.getelementptr %arg0[8]
// CHECK:         %[[NUMBER:.+]] = llvm.call
// CHECK:         %[[CONSTANTS:.+]] = llvm.inttoptr %[[NUMBER]]
// CHECK:         llvm.store %[[CONSTANTS]], %[[SLOT:.+]] :
// CHECK:         llvm.store %[[SLOT]], %[[LIST:.+]] :
// CHECK:         llvm.getelementptr %arg0[6]
// CHECK:         llvm.call %{{.+}}(%arg1, %{{.+}}, %[[LIST]])
// CHECK:       @[[SECOND:text.[0-9]+]]("second\00")
// CHECK:       @[[FIRST:text.[0-9]+]]("first\00")
// CHECK:       @[[PTX:text.[0-9]+]]("\00") {{.*}}section = ".shoal.ptx"
// CHECK:       @[[NAMES:names.[0-9]+]]()
// CHECK-NEXT:    llvm.mlir.addressof @[[SECOND]]
// CHECK-NEXT:    llvm.mlir.addressof @[[FIRST]]
// CHECK:       @[[BYTES:gpu_constants.[0-9]+]]("abc")
// CHECK:       llvm.mlir.global external constant @shoal_gpu_code()
// CHECK-NEXT:    llvm.mlir.addressof @[[PTX]]
// CHECK-NEXT:    dense<2>
// CHECK-NEXT:    llvm.mlir.addressof @[[NAMES]]
// CHECK-NEXT:    llvm.mlir.addressof @[[BYTES]]
// CHECK-NEXT:    dense<[3, 90, 1, 0, 1]>
// CHECK:         dense<[0, 2, 3, 4, 32, 1, 1]>
// CHECK:         dense<[1, 1, 1, 1, 8, 4, 2]>
func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  %all = host.constants "abc" : memref<3xi8>
  host.launch @second(%all : memref<3xi8>) blocks [2, 3, 4] threads [32, 1, 1]
  host.launch @first() blocks [1, 1, 1] threads [8, 4, 2]
  return
}
func.func private @first()
func.func private @second(!llvm.ptr)

// -----

// A step that reads cannot be replayed. Without kernels there is no PTX.
// CHECK-LABEL: func.func @shoal_step(
// CHECK:         %[[SLOT:.+]] = llvm.alloca
// CHECK:         llvm.getelementptr %arg0[7]
// CHECK:         llvm.call %{{.+}}(%arg1, %{{.+}}, %[[SLOT]], %c2_i64{{.*}})
// CHECK:         llvm.load %[[SLOT]] : !llvm.ptr -> f16
// CHECK:       @shoal_gpu_code()
// CHECK-NEXT:    dense<0> : tensor<3xi64>
// CHECK-NEXT:    llvm.mlir.addressof @gpu_constants
// CHECK-NEXT:    dense<[0, 90, 0, 1, 1]>
// CHECK:       @matmul.{{[0-9]+}}(dense<[8, 0, 1, 2, 2, 2,
!m = memref<1x2x2xf32>
func.func @main(%x: memref<4xf16>, %a: !m, %c: !m, %pool: memref<0xi8> {shoal.pool}) {
  %i = arith.constant 3 : index
  %element = host.read %x[%i] : memref<4xf16>
  host.matmul no_tf32 %a, %a into %c : !m, !m, !m
  return
}
