// Which work is done on shards, and which state stays whole.
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-shard-state=stage=1 --shoal-fold | FileCheck %s

// The step reads the weight, so only the velocity is kept as a shard of 64 / 4.
// CHECK-LABEL: func.func @optimizer_state_is_sharded
// CHECK-SAME:    -> (tensor<64xf32> {{.*}}, tensor<16xf32>
// CHECK-NOT:     shoal.all_reduce
// CHECK:         shoal.chunk_reduce mean @{{.*}} : tensor<16xf32>
// CHECK:         shoal.all_gather {{.*}} : tensor<16xf32> -> tensor<64xf32>
// CHECK-NOT:     shoal.all_gather
!t = tensor<64xf32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 4} {
  func.func @optimizer_state_is_sharded(%w: !t {shoal.shared = #all, shoal.next = 0},
                                        %v: !t {shoal.shared = #all, shoal.next = 1}, %x: !t) -> (!t, !t) {
    %own = arith.mulf %w, %x : !t
    %g = shoal.all_reduce mean %own : !t
    %v1 = arith.addf %v, %g : !t
    %w1 = arith.subf %w, %v1 : !t
    return %w1, %v1 : !t, !t
  }
}

// -----

// CHECK-LABEL: shoal.chunk {{.*}} over <consecutive 2>
// CHECK:         shoal.chunk_reduce add @{{.*}} : tensor<32xf32>
// CHECK:         shoal.all_gather {{.*}} over <consecutive 2> : tensor<32xf32> -> tensor<64xf32>
!t = tensor<64xf32>
module attributes {shoal.replicas = 4} {
  func.func @group_is_that_of_the_gradient(%w: !t {shoal.shared = #shoal.group<consecutive 2>, shoal.next = 0}, %x: !t) -> !t {
    %own = arith.mulf %w, %x : !t
    %g = shoal.all_reduce add %own over <consecutive 2> : !t
    %w1 = arith.subf %w, %g : !t
    return %w1 : !t
  }
}

// -----

// A quarter of 18 floats takes 5, and 8 are the next multiple of 16 bytes.
// CHECK-LABEL: func.func @shards_are_padded_and_aligned
// CHECK:         shoal.chunk_reduce add @{{.*}} : tensor<8xf32>
!t = tensor<18xf32>
module attributes {shoal.replicas = 4} {
  func.func @shards_are_padded_and_aligned(%w: !t {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !t) -> !t {
    %own = arith.mulf %w, %x : !t
    %g = shoal.all_reduce add %own : !t
    %w1 = arith.subf %w, %g : !t
    return %w1 : !t
  }
}

// -----

// CHECK-LABEL: func.func @unlike_updates_have_a_chunk_each
// CHECK-COUNT-2: shoal.chunk_reduce add @{{.*}} : tensor<16xf32>
!t = tensor<64xf32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 4} {
  func.func @unlike_updates_have_a_chunk_each(%a: !t {shoal.shared = #all, shoal.next = 0},
                                              %b: !t {shoal.shared = #all, shoal.next = 1}, %x: !t, %y: !t) -> (!t, !t) {
    %ga = shoal.all_reduce add %x : !t
    %gb = shoal.all_reduce add %y : !t
    %a1 = arith.subf %a, %ga : !t
    %b1 = arith.mulf %b, %gb : !t
    return %a1, %b1 : !t, !t
  }
}

// -----

// CHECK-LABEL: func.func @norm_is_a_local_sum_and_a_scalar_call
// CHECK:         shoal.chunk_reduce add
// CHECK-NOT:     shoal.all_gather
// CHECK:         ["reduction"]} ins(%{{.*}} : tensor<16xf32>
// CHECK:         shoal.all_reduce add %{{.+}} : tensor<{{(1x)?}}f32>
!t = tensor<64xf32>
module attributes {shoal.replicas = 4} {
  func.func @norm_is_a_local_sum_and_a_scalar_call(%w: !t {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !t) -> !t {
    %g = shoal.all_reduce add %x : !t
    %zero = arith.constant dense<0.0> : tensor<f32>
    %squares = linalg.dot ins(%g, %g : !t, !t) outs(%zero : tensor<f32>) -> tensor<f32>
    %empty = tensor.empty() : !t
    %divisor = linalg.broadcast ins(%squares : tensor<f32>) outs(%empty : !t) dimensions = [0]
    %clipped = arith.divf %g, %divisor : !t
    %w1 = arith.subf %w, %clipped : !t
    return %w1 : !t
  }
}

// -----

// CHECK-LABEL: func.func @branch_carries_shards
// CHECK:         scf.if %{{.+}} -> (tensor<16xf32>)
!t = tensor<64xf32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 4} {
  func.func @branch_carries_shards(%w: !t {shoal.shared = #all, shoal.next = 0}, %x: !t,
                                   %flag: tensor<i1> {shoal.shared = #all}) -> !t {
    %g = shoal.all_reduce add %x : !t
    %finite = tensor.extract %flag[] : tensor<i1>
    %w1 = scf.if %finite -> !t {
      %stepped = arith.subf %w, %g : !t
      scf.yield %stepped : !t
    } else {
      scf.yield %w : !t
    }
    return %w1 : !t
  }
}

// -----

// CHECK-LABEL: func.func @state_is_not_shared
// CHECK-NOT:     shoal.chunk
!t = tensor<64xf32>
module attributes {shoal.replicas = 4} {
  // expected-remark @below {{'w' stays whole on every replica: it, or state that is updated with it, is not shared}}
  func.func @state_is_not_shared(%w: !t {shoal.name = "w", shoal.next = 0}, %x: !t) -> !t {
    %g = shoal.all_reduce add %x : !t
    %w1 = arith.subf %w, %g : !t
    return %w1 : !t
  }
}

// -----

// CHECK-LABEL: func.func @update_is_not_elementwise
// CHECK-NOT:     shoal.chunk
!t = tensor<8x8xf32>
module attributes {shoal.replicas = 4} {
  // expected-remark @below {{the step reads all of it, and its update is not elementwise work on an all-reduced gradient}}
  func.func @update_is_not_elementwise(%w: !t {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !t) -> !t {
    %g = shoal.all_reduce add %x : !t
    // expected-note @below {{see this 'linalg.generic'}}
    %w1 = linalg.matmul ins(%g, %w : !t, !t) outs(%w : !t) -> !t
    return %w1 : !t
  }
}

// -----

// CHECK-LABEL: func.func @one_element_stays_whole_with_no_remark
// CHECK-NOT:     shoal.chunk
!t = tensor<f32>
module attributes {shoal.replicas = 4} {
  func.func @one_element_stays_whole_with_no_remark(%w: !t {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !t) -> !t {
    %g = shoal.all_reduce add %x : !t
    %w1 = arith.subf %w, %g : !t
    return %w1 : !t
  }
}
