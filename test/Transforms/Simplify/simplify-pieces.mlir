// RUN: shoal-opt %s --shoal-simplify --verify-diagnostics | FileCheck %s

!whole = tensor<4096x4096xf32>
!rows = tensor<1024x4096xf32>
!half = tensor<1024x4096xbf16>

module attributes {shoal.replicas = 4, shoal.remarks, shoal.target = "h100"} {

// CHECK-LABEL: func.func @scatter
// CHECK-NEXT:  %[[PIECE:.+]] = shoal.reduce_scatter square_add %arg0 dim 0
// CHECK-NEXT:  return %[[PIECE]]
func.func @scatter(%x: !whole) -> !rows {
  %sum = shoal.all_reduce square_add %x : !whole
  // expected-remark@below {{made scatter: a reduce_scatter takes}}
  %piece = shoal.slice %sum dim 0 : !whole -> !rows
  return %piece : !rows
}

// CHECK-LABEL: func.func @no_scatter
// CHECK-NOT:   shoal.reduce_scatter
func.func @no_scatter(%x: !whole) -> (!whole, !rows, !rows) {
  %sum = shoal.all_reduce add %x : !whole
  // expected-remark@below {{declined scatter: the reduction has other uses}}
  %piece = shoal.slice %sum dim 0 : !whole -> !rows
  %max = shoal.all_reduce max %x : !whole
  // expected-remark@below {{declined scatter: the groups or their ranks differ}}
  %other = shoal.slice %max dim 0 over <[[3, 2, 1, 0]]> : !whole -> !rows
  return %sum, %piece, %other : !whole, !rows, !rows
}

// CHECK-LABEL: func.func @cancel
// CHECK-NEXT:  return %arg0, %arg1
func.func @cancel(%x: !rows, %w: !whole {shoal.shared = #shoal.group<all>}) -> (!rows, !whole) {
  %all = shoal.all_gather %x dim 0 : !rows -> !whole
  // expected-remark@below {{made cancel: every member has its piece already}}
  %own = shoal.slice %all dim 0 : !whole -> !rows
  %piece = shoal.slice %w dim 0 : !whole -> !rows
  // expected-remark@below {{made cancel: every member has the whole already}}
  %again = shoal.all_gather %piece dim 0 : !rows -> !whole
  return %own, %again : !rows, !whole
}

// CHECK-LABEL: func.func @dropped_padding_reads_zero
// CHECK-NOT:   shoal.all_gather
// CHECK:       arith.constant 7 : index
// CHECK:       arith.select
func.func @dropped_padding_reads_zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %all = shoal.all_gather %x : tensor<2xf32> -> tensor<7xf32>
  // expected-remark@below {{and zeroes its padding}}
  %own = shoal.slice %all : tensor<7xf32> -> tensor<2xf32>
  return %own : tensor<2xf32>
}

// CHECK-LABEL:   func.func @no_cancel
// CHECK-COUNT-2: shoal.all_gather
func.func @no_cancel(%x: !rows, %y: !whole) -> (!rows, tensor<4096x1024xf32>, !whole) {
  %all = shoal.all_gather %x dim 0 : !rows -> !whole
  // expected-remark@below {{declined cancel: the groups or their ranks differ}}
  %other = shoal.slice %all dim 0 over <[[1, 0, 2, 3]]> : !whole -> !rows
  // expected-remark@below {{declined cancel: the pieces are cut differently}}
  %columns = shoal.slice %all dim 1 : !whole -> tensor<4096x1024xf32>
  %piece = shoal.slice %y dim 0 : !whole -> !rows
  // expected-remark@below {{declined cancel: the members may have sliced different tensors}}
  %mixed = shoal.all_gather %piece dim 0 : !rows -> !whole
  return %other, %columns, %mixed : !rows, tensor<4096x1024xf32>, !whole
}

// CHECK-LABEL: func.func @narrow
// CHECK-NEXT:  shoal.all_gather %arg0 dim 0 : tensor<1024x4096xbf16> -> tensor<4096x4096xbf16>
// CHECK:       arith.extf
func.func @narrow(%x: !half) -> !whole {
  %wide = arith.extf %x : !half to !rows
  // expected-remark@below {{made narrow: casting after the call takes}}
  %all = shoal.all_gather %wide dim 0 : !rows -> !whole
  return %all : !whole
}

// CHECK-LABEL: func.func @no_narrow
// CHECK-NEXT:  arith.sitofp
// CHECK-NEXT:  shoal.all_gather
// CHECK-NEXT:  arith.extf
// CHECK-NEXT:  shoal.all_reduce
func.func @no_narrow(%n: tensor<1024x4096xi32>, %x: !half) -> (!whole, !rows) {
  %real = arith.sitofp %n : tensor<1024x4096xi32> to !rows
  // expected-remark@below {{declined narrow: the cast adds no bytes}}
  %all = shoal.all_gather %real dim 0 : !rows -> !whole
  %wide = arith.extf %x : !half to !rows
  %sum = shoal.all_reduce add %wide : !rows
  return %all, %sum : !whole, !rows
}

}
