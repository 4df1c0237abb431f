// RUN: shoal-opt %s --shoal-convert-nccl-to-host --split-input-file --verify-diagnostics | FileCheck %s

!v = memref<4xf32>
module attributes {shoal.replicas = 2, nccl.extensions = #nccl.extensions<cuts>} {
  // CHECK: nccl.communicator @world
  nccl.communicator @world over <all>

  // CHECK-LABEL: func.func @blocking_call_waits_at_once
  // CHECK-NEXT:    %[[R:.+]] = host.start reduce kind max from %arg0 : memref<4xf32> into %arg1 : memref<4xf32> peer %arg2 count 4 on @world
  // CHECK-NEXT:    host.wait %[[R]]
  func.func @blocking_call_waits_at_once(%x: !v, %y: !v, %root: index) {
    nccl.reduce max %x into %y root %root count 4 on @world : !v, !v
    return
  }

  // CHECK-LABEL: func.func @async_call_waits_where_it_did
  // CHECK-NEXT:    %[[R:.+]] = host.start all_gather from %arg0 : memref<4xf32> into %arg1 : memref<2x6x1xf32> offset %arg2 count 4
  // CHECK-NEXT:    memref.load
  // CHECK-NEXT:    host.wait %[[R]]
  func.func @async_call_waits_where_it_did(%x: !v, %y: memref<2x6x1xf32>, %i: index) {
    %request = nccl.all_gather async %x into %y offset %i count 4 on @world : !v, memref<2x6x1xf32>
    %e = memref.load %x[%i] : !v
    nccl.wait %request
    return
  }

  // CHECK-LABEL: func.func @group_has_one_wait
  // CHECK-NEXT:    host.group_start
  // CHECK-NEXT:    host.start send from %arg0 : memref<4xf32> peer %arg2
  // CHECK-NEXT:    scf.if
  // CHECK-NEXT:      host.start recv into %arg1 : memref<4xf32> peer %arg2
  // CHECK-NEXT:    }
  // CHECK-NEXT:    %[[R:.+]] = host.group_end
  // CHECK-NEXT:    host.wait %[[R]]
  func.func @group_has_one_wait(%x: !v, %y: !v, %peer: index, %receives: i1) {
    nccl.group {
      nccl.send %x to %peer count 4 on @world : !v
      scf.if %receives {
        nccl.recv %y from %peer count 4 on @world : !v
      }
    }
    return
  }

  // CHECK-LABEL: func.func @loop_polls_unless_each_iteration_calls
  // CHECK-NEXT:    scf.for
  // CHECK-NEXT:      host.invoke 0 (%arg0, %arg1 :
  // CHECK:         scf.for
  // CHECK-NEXT:      host.poll
  // CHECK-NEXT:      scf.if
  // CHECK-NEXT:        host.invoke 1 ()
  // CHECK:         scf.while
  // CHECK-NEXT:      host.poll
  func.func @loop_polls_unless_each_iteration_calls(%x: !v, %y: !v, %n: index, %c: i1) {
    scf.for %i = %n to %n step %n {
      shoal.invoke "scale"(%x : !v) into %y : !v
    }
    scf.for %i = %n to %n step %n {
      scf.if %c {
        shoal.invoke "tick"()
      }
    }
    scf.while : () -> () {
      scf.condition(%c)
    } do {
      scf.yield
    }
    return
  }

  // CHECK-LABEL: func.func @kernel_does_not_poll
  // CHECK-NOT:     host.poll
  module {
    func.func @kernel_does_not_poll(%n: index) {
      scf.for %i = %n to %n step %n {
      }
      return
    }
  }
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{'shoal.invoke' op expected buffers, but got tensors}}
  shoal.invoke "print"(%x : tensor<4xf32>)
  return
}
