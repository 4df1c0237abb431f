// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-plan-pool | FileCheck %s

!b = memref<100xf32>

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func private @use(!b)

// CHECK-LABEL: func.func @one_after_another
// CHECK-SAME:    %[[POOL:.+]]: memref<512xi8> {shoal.pool}
// CHECK-SAME:    shoal.pool_bytes = 512 : i64, shoal.pool_lower_bound_bytes = 512
// CHECK-COUNT-2: memref.view %[[POOL]][%c0
// CHECK-NOT:     memref.dealloc
func.func @one_after_another() {
  %a = memref.alloc() : !b
  %b = memref.alloc() : !b
  call @use(%a) : (!b) -> ()
  call @use(%b) : (!b) -> ()
  memref.dealloc %a : !b
  return
}

// CHECK-LABEL: func.func @an_alias_keeps_its_buffer
// CHECK-SAME:    shoal.pool_bytes = 1024
// CHECK:         arith.constant 512 : index
func.func @an_alias_keeps_its_buffer(%x: f32, %i: index) {
  %a = memref.alloc() : !b
  %part = memref.subview %a[0] [4] [1] : !b to memref<4xf32, strided<[1]>>
  call @use(%a) : (!b) -> ()
  %b = memref.alloc() : !b
  call @use(%b) : (!b) -> ()
  memref.store %x, %part[%i] : memref<4xf32, strided<[1]>>
  return
}

// CHECK-LABEL: func.func @a_branch_result_keeps_both
// CHECK-SAME:    shoal.pool_bytes = 1536
func.func @a_branch_result_keeps_both(%which: i1) {
  %a = memref.alloc() : !b
  %b = memref.alloc() : !b
  %either = scf.if %which -> !b {
    scf.yield %a : !b
  } else {
    scf.yield %b : !b
  }
  %c = memref.alloc() : !b
  call @use(%c) : (!b) -> ()
  call @use(%either) : (!b) -> ()
  return
}

// CHECK-LABEL: func.func @a_call_keeps_its_buffer_until_the_wait
// CHECK-SAME:    shoal.pool_bytes = 1024
func.func @a_call_keeps_its_buffer_until_the_wait(%y: !b) {
  %a = memref.alloc() : !b
  %request = nccl.all_reduce async sum %a into %y count 100 on @c : !b, !b
  %b = memref.alloc() : !b
  call @use(%b) : (!b) -> ()
  nccl.wait %request
  return
}

// CHECK-LABEL: func.func @a_group_keeps_its_buffers_until_the_wait
// CHECK-SAME:    shoal.pool_bytes = 1024
func.func @a_group_keeps_its_buffers_until_the_wait(%peer: index) {
  %a = memref.alloc() : !b
  %request = nccl.group async {
    nccl.send %a to %peer count 100 on @c : !b
  }
  %b = memref.alloc() : !b
  call @use(%b) : (!b) -> ()
  nccl.wait %request
  return
}

// The next trip reads %a again, but %b and %c can share.
// CHECK-LABEL: func.func @a_loop_keeps_what_it_reads_from_outside
// CHECK-SAME:    shoal.pool_bytes = 1024
func.func @a_loop_keeps_what_it_reads_from_outside(%i: index) {
  %a = memref.alloc() : !b
  scf.for %trip = %i to %i step %i {
    func.call @use(%a) : (!b) -> ()
    %b = memref.alloc() : !b
    func.call @use(%b) : (!b) -> ()
    %c = memref.alloc() : !b
    func.call @use(%c) : (!b) -> ()
  }
  return
}
}

// -----

func.func @carried(%first: memref<f32>, %i: index) {
  %last = scf.for %trip = %i to %i step %i iter_args(%old = %first) -> memref<f32> {
    // expected-error @below {{expected a buffer that stays within one iteration of its loop}}
    %new = memref.alloc() : memref<f32>
    scf.yield %new : memref<f32>
  }
  return
}

// -----

func.func @dynamic(%n: index) {
  // expected-error @below {{expected a static shape, but got 'memref<?xf32>'}}
  %a = memref.alloc(%n) : memref<?xf32>
  return
}

// -----

func.func @aligned() {
  // expected-error @below {{an alignment of at most 256}}
  %a = memref.alloc() {alignment = 4096} : memref<f32>
  return
}

// -----

func.func @parallel() {
  scf.forall (%i) in (4) {
    // expected-error @below {{expected sequential, structured control flow around it}}
    %a = memref.alloc() : memref<f32>
  }
  return
}

// -----

func.func @callee() {
  // expected-error @below {{expected a function that can be given a pool, but this one is called}}
  %a = memref.alloc() : memref<f32>
  return
}
func.func @caller() {
  call @callee() : () -> ()
  return
}

// -----

func.func @resized() {
  %a = memref.alloc() : memref<4xf32>
  // expected-error @below {{expected only memref.dealloc to free a buffer of the pool}}
  %b = memref.realloc %a : memref<4xf32> to memref<8xf32>
  return
}

// -----

func.func @parallel_in_another_dialect() {
  affine.parallel (%i) = (0) to (4) {
    // expected-error @below {{expected sequential, structured control flow around it}}
    %a = memref.alloc() : memref<f32>
  }
  return
}

// -----

func.func @planned_already(%pool: memref<0xi8> {shoal.pool}) attributes {shoal.pool_bytes = 0} {
  // expected-error @below {{expected a function that can be given a pool, but this one has one already}}
  %late = memref.alloc() : memref<4xf32>
  return
}
