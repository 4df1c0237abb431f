// RUN: shoal-opt %s --shoal-embed-constants=on-device --split-input-file --verify-diagnostics | FileCheck %s

memref.global constant @first : memref<2xi8> = dense<[1, 2]>
memref.global constant @both : memref<2xi8> = dense<[3, 4]>
memref.global constant @table : memref<2xi8> = dense<[5, 6]>

// Each constant on the device starts at a multiple of 256 bytes.
// CHECK-LABEL: func.func @host_keeps_what_it_loads
// CHECK-NEXT:    %[[ALL:.+]] = host.constants "\01\02{{(\\00){254}\\03\\04}}" : memref<258xi8>
// CHECK:         %[[FIRST:.+]] = shoal.view %[[ALL]][%c0]
// CHECK:         %[[BOTH:.+]] = shoal.view %[[ALL]][%c256]
// CHECK:         host.invoke 0 (%[[FIRST]], %[[BOTH]] :
// CHECK:         llvm.mlir.addressof @[[HOST_BOTH:[a-z.0-9]+]]
// CHECK:         llvm.mlir.addressof @[[HOST_TABLE:[a-z.0-9]+]]
// CHECK-DAG:   llvm.mlir.global private constant @[[HOST_BOTH]]("\03\04")
// CHECK-DAG:   llvm.mlir.global private constant @[[HOST_TABLE]]("\05\06")
func.func @host_keeps_what_it_loads(%pool: memref<0xi8> {shoal.pool}) {
  %first = memref.get_global @first : memref<2xi8>
  %both = memref.get_global @both : memref<2xi8>
  %table = memref.get_global @table : memref<2xi8>
  host.invoke 0 (%first, %both : memref<2xi8>, memref<2xi8>)
  %one = arith.constant 1 : index
  %x = memref.load %both[%one] : memref<2xi8>
  %last = shoal.view %table[%one] : memref<2xi8> to memref<i8>
  %y = memref.load %last[] : memref<i8>
  return
}

// -----

// CHECK-LABEL: func.func @no_constants_need_no_call
// CHECK-NEXT:    return
func.func @no_constants_need_no_call(%pool: memref<0xi8> {shoal.pool}) {
  return
}

// -----

// expected-error @below {{expected a last argument with the attribute shoal.pool}}
func.func @main() {
  return
}
