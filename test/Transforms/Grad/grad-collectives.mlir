// The backward pass of a collective is its transpose. Each loss is made of
// dot(y, c), so the cotangent of y is c. Only the gradient is returned, and so
// the forward pass is dead.
// RUN: shoal-opt %s --inline=default-pipeline= --shoal-grad --shoal-fold \
// RUN:   | FileCheck %s --implicit-check-not='= shoal.'

!one = tensor<f32>
!piece = tensor<2xf32>
!whole = tensor<8xf32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 4} {

func.func private @dot_piece(%y: !piece, %c: !piece) -> !one {
  %zero = arith.constant dense<0.0> : !one
  %dot = linalg.dot ins(%y, %c : !piece, !piece) outs(%zero : !one) -> !one
  return %dot : !one
}

func.func private @dot_whole(%y: !whole, %c: !whole) -> !one {
  %zero = arith.constant dense<0.0> : !one
  %dot = linalg.dot ins(%y, %c : !whole, !whole) outs(%zero : !one) -> !one
  return %dot : !one
}

func.func private @own(%x: !piece, %c: !piece) -> !one {
  %own = call @dot_piece(%x, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @own_argument_sends_nothing(
// CHECK:         linalg.generic {{.*}} ins({{.*}}%arg1
func.func @own_argument_sends_nothing(%x: !piece, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @own(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @shared(%x: !piece {shoal.shared = #all}, %c: !piece) -> !one {
  %own = call @dot_piece(%x, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @shared_argument_is_summed(
// CHECK:         %[[D:.+]] = shoal.all_reduce add %{{.+}} : tensor<2xf32>
// CHECK:         return %[[D]] :
func.func @shared_argument_is_summed(%x: !piece {shoal.shared = #all}, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @shared(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @pairs(%x: !piece {shoal.shared = #shoal.group<consecutive 2>}, %c: !piece) -> !one {
  %own = call @dot_piece(%x, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @sum_stays_in_the_group_that_shares(
// CHECK:         %[[D:.+]] = shoal.all_reduce add %{{.+}} over <consecutive 2>
// CHECK:         return %[[D]] :
func.func @sum_stays_in_the_group_that_shares(%x: !piece {shoal.shared = #shoal.group<consecutive 2>}, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @pairs(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @mean(%x: !piece {shoal.shared = #all}, %c: !piece) -> !one {
  %own = call @dot_piece(%x, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce mean %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @mean_scales_before_the_sum(
// CHECK:         arith.constant {{.*}}2.500000e-01
// CHECK:         %[[D:.+]] = shoal.all_reduce add %{{.+}} : tensor<2xf32>
// CHECK:         return %[[D]] :
func.func @mean_scales_before_the_sum(%x: !piece {shoal.shared = #all}, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @mean(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @twice(%x: !piece {shoal.shared = #all}, %c: !piece) -> !one {
  %p = arith.mulf %x, %c : !piece
  %y = arith.addf %p, %x : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @terms_share_one_sum(
// CHECK:         arith.addf
// CHECK:         %[[D:.+]] = shoal.all_reduce add
// CHECK:         return %[[D]] :
func.func @terms_share_one_sum(%x: !piece {shoal.shared = #all}, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @twice(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @sum_read_alike(%x: !piece, %c: !piece {shoal.shared = #all}) -> !one {
  %y = shoal.all_reduce add %x : !piece
  %loss = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @all_reduce_with_equal_readers_sends_nothing(
// CHECK:         linalg.generic {{.*}} ins({{.*}}%arg1
func.func @all_reduce_with_equal_readers_sends_nothing(%x: !piece, %c: !piece {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @sum_read_alike(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @sum_read_apart(%x: !piece, %c: !piece) -> !one {
  %y = shoal.all_reduce add %x : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @all_reduce_with_differing_readers_is_an_all_reduce(
// CHECK:         %[[D:.+]] = shoal.all_reduce add %{{.+}} : tensor<2xf32>
// CHECK:         return %[[D]] :
func.func @all_reduce_with_differing_readers_is_an_all_reduce(%x: !piece, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @sum_read_apart(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @maximum(%x: !piece, %c: !piece {shoal.shared = #all}) -> !one {
  %y = shoal.all_reduce max %x : !piece
  %loss = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @maximum_is_shared_among_ties(
// CHECK:         = shoal.all_reduce max %arg0
// CHECK:         arith.cmpf oeq
// CHECK:         = shoal.all_reduce add
// CHECK:         arith.divf
func.func @maximum_is_shared_among_ties(%x: !piece, %c: !piece {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @maximum(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @product(%x: !piece, %c: !piece {shoal.shared = #all}) -> !one {
  %y = shoal.all_reduce mul %x : !piece
  %loss = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @product_counts_its_zeros(
// CHECK-DAG:     = shoal.all_reduce mul
// CHECK-DAG:     = shoal.all_reduce add
func.func @product_counts_its_zeros(%x: !piece, %c: !piece {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @product(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @squares(%x: !piece, %c: !piece {shoal.shared = #all}) -> !one {
  %y = shoal.all_reduce square_add %x : !piece
  %loss = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @sum_of_squares_doubles(
// CHECK:         %[[TWICE:.+]] = arith.addf %[[X:.+]], %[[X]] :
// CHECK:         arith.mulf %{{.+}}, %[[TWICE]]
func.func @sum_of_squares_doubles(%x: !piece, %c: !piece {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @squares(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @gather_read_alike(%x: !piece, %c: !whole {shoal.shared = #all}) -> !one {
  %y = shoal.all_gather %x dim 0 : !piece -> !whole
  %loss = call @dot_whole(%y, %c) : (!whole, !whole) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @all_gather_with_equal_readers_is_a_slice(
// CHECK:         %[[D:.+]] = shoal.slice %{{.+}} dim 0
// CHECK:         return %[[D]] :
func.func @all_gather_with_equal_readers_is_a_slice(%x: !piece, %c: !whole {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @gather_read_alike(%x, %c) wrt [0] : (!piece, !whole) -> (!one, !piece)
  return %d : !piece
}

func.func private @gather_read_apart(%x: !piece, %c: !whole) -> !one {
  %y = shoal.all_gather %x dim 0 : !piece -> !whole
  %own = call @dot_whole(%y, %c) : (!whole, !whole) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @all_gather_with_differing_readers_is_a_reduce_scatter(
// CHECK:         %[[D:.+]] = shoal.reduce_scatter add %{{.+}} dim 0
// CHECK:         return %[[D]] :
func.func @all_gather_with_differing_readers_is_a_reduce_scatter(%x: !piece, %c: !whole) -> !piece {
  %loss, %d = shoal.grad @gather_read_apart(%x, %c) wrt [0] : (!piece, !whole) -> (!one, !piece)
  return %d : !piece
}

func.func private @scatter(%x: !whole, %c: !piece) -> !one {
  %y = shoal.reduce_scatter add %x dim 0 : !whole -> !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @reduce_scatter_is_an_all_gather(
// CHECK:         %[[D:.+]] = shoal.all_gather %{{.+}} dim 0
// CHECK:         return %[[D]] :
func.func @reduce_scatter_is_an_all_gather(%x: !whole, %c: !piece) -> !whole {
  %loss, %d = shoal.grad @scatter(%x, %c) wrt [0] : (!whole, !piece) -> (!one, !whole)
  return %d : !whole
}

func.func private @slice_shared(%x: !whole {shoal.shared = #all}, %c: !piece) -> !one {
  %y = shoal.slice %x dim 0 : !whole -> !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @slice_of_an_equal_value_is_an_all_gather(
// CHECK:         %[[D:.+]] = shoal.all_gather %{{.+}} dim 0
// CHECK:         return %[[D]] :
func.func @slice_of_an_equal_value_is_an_all_gather(%x: !whole {shoal.shared = #all}, %c: !piece) -> !whole {
  %loss, %d = shoal.grad @slice_shared(%x, %c) wrt [0] : (!whole, !piece) -> (!one, !whole)
  return %d : !whole
}

func.func private @slice_own(%x: !whole, %c: !piece) -> !one {
  %y = shoal.slice %x dim 0 : !whole -> !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @slice_of_an_own_value_goes_among_zeros(
// CHECK:         %[[RANK:.+]] = shoal.rank
// CHECK:         %[[START:.+]] = arith.muli %[[RANK]], %c2
// CHECK:         %[[D:.+]] = tensor.insert_slice %{{.+}} into %{{.+}}[%[[START]]] [2] [1]
// CHECK:         return %[[D]] :
func.func @slice_of_an_own_value_goes_among_zeros(%x: !whole, %c: !piece) -> !whole {
  %loss, %d = shoal.grad @slice_own(%x, %c) wrt [0] : (!whole, !piece) -> (!one, !whole)
  return %d : !whole
}

func.func private @broadcast(%x: !piece, %c: !piece, %root: index {shoal.shared = #all}) -> !one {
  %y = shoal.broadcast %x root %root : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @broadcast_is_a_reduce(
// CHECK:         %[[D:.+]] = shoal.reduce add %{{.+}} root %arg2
// CHECK:         return %[[D]] :
func.func @broadcast_is_a_reduce(%x: !piece, %c: !piece, %root: index {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @broadcast(%x, %c, %root) wrt [0] : (!piece, !piece, index) -> (!one, !piece)
  return %d : !piece
}

func.func private @broadcast_read_alike(%x: !piece, %c: !piece {shoal.shared = #all}, %root: index {shoal.shared = #all}) -> !one {
  %y = shoal.broadcast %x root %root : !piece
  %loss = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  return %loss : !one
}
// CHECK-LABEL: func.func @broadcast_with_equal_readers_stays_at_the_root(
// CHECK:         %[[RANK:.+]] = shoal.rank
// CHECK:         %[[IS_ROOT:.+]] = arith.cmpi eq, %[[RANK]], %arg2
// CHECK:         arith.select %[[IS_ROOT]]
func.func @broadcast_with_equal_readers_stays_at_the_root(%x: !piece, %c: !piece {shoal.shared = #all}, %root: index {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @broadcast_read_alike(%x, %c, %root) wrt [0] : (!piece, !piece, index) -> (!one, !piece)
  return %d : !piece
}

func.func private @reduce(%x: !piece, %c: !piece, %root: index {shoal.shared = #all}) -> !one {
  %y = shoal.reduce add %x root %root : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @reduce_is_a_broadcast(
// CHECK:         %[[D:.+]] = shoal.broadcast %{{.+}} root %arg2
// CHECK:         return %[[D]] :
func.func @reduce_is_a_broadcast(%x: !piece, %c: !piece, %root: index {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @reduce(%x, %c, %root) wrt [0] : (!piece, !piece, index) -> (!one, !piece)
  return %d : !piece
}

func.func private @permute(%x: !piece, %c: !piece) -> !one {
  %y = shoal.permute %x pairs [[0, 1], [1, 2]] : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @permute_is_reversed(
// CHECK:         = shoal.permute
// CHECK-SAME{LITERAL}: pairs [[1, 0], [2, 1]]
func.func @permute_is_reversed(%x: !piece, %c: !piece) -> !piece {
  %loss, %d = shoal.grad @permute(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}

func.func private @exchange(%x: !whole, %c: !whole) -> !one {
  %columns = tensor.expand_shape %x [[0, 1]] output_shape [2, 4] : !whole into tensor<2x4xf32>
  %rows = shoal.all_to_all %columns split 1 concat 0 : tensor<2x4xf32> -> tensor<8x1xf32>
  %y = tensor.collapse_shape %rows [[0, 1]] : tensor<8x1xf32> into !whole
  %own = call @dot_whole(%y, %c) : (!whole, !whole) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @all_to_all_is_reversed(
// CHECK:         = shoal.all_to_all %{{.+}} split 0 concat 1 : tensor<8x1xf32> -> tensor<2x4xf32>
func.func @all_to_all_is_reversed(%x: !whole, %c: !whole) -> !whole {
  %loss, %d = shoal.grad @exchange(%x, %c) wrt [0] : (!whole, !whole) -> (!one, !whole)
  return %d : !whole
}

func.func private @vary(%x: !piece {shoal.shared = #all}, %c: !piece {shoal.shared = #all}) -> !one {
  %y = shoal.vary %x : !piece
  %own = call @dot_piece(%y, %c) : (!piece, !piece) -> !one
  %loss = shoal.all_reduce add %own : !one
  return %loss : !one
}
// CHECK-LABEL: func.func @vary_is_an_all_reduce(
// CHECK:         %[[D:.+]] = shoal.all_reduce add %{{.+}} : tensor<2xf32>
// CHECK:         return %[[D]] :
func.func @vary_is_an_all_reduce(%x: !piece {shoal.shared = #all}, %c: !piece {shoal.shared = #all}) -> !piece {
  %loss, %d = shoal.grad @vary(%x, %c) wrt [0] : (!piece, !piece) -> (!one, !piece)
  return %d : !piece
}
}
