// Where calls overlap kernels, the pass says why each does or does not.
// RUN: shoal-opt %s --shoal-set-target='target=h100 remarks' --shoal-place-waits --verify-diagnostics

!b = memref<8xf32>

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>

func.func @independent_work(%x: !b, %y: !b, %z: !b) {
  // expected-remark @below {{made overlap: the call is in flight during 2 later ops}}
  nccl.all_reduce sum %x into %x count 8 on @c : !b, !b
  linalg.copy ins(%y : !b) outs(%z : !b)
  linalg.copy ins(%z : !b) outs(%y : !b)
  return
}

func.func @dependent_work(%x: !b, %y: !b) {
  // expected-remark @below {{declined overlap: the next op needs its buffers}}
  nccl.all_reduce sum %x into %x count 8 on @c : !b, !b
  linalg.copy ins(%x : !b) outs(%y : !b)
  return
}

func.func @no_room(%x: !b, %y: !b) {
  %first = memref.alloc() : !b
  // expected-remark @below {{declined overlap: the next op needs its memory}}
  nccl.all_reduce sum %first into %y count 8 on @c : !b, !b
  %second = memref.alloc() : !b
  linalg.copy ins(%x : !b) outs(%second : !b)
  return
}

func.func @no_work(%x: !b) {
  // expected-remark @below {{declined overlap: no work follows it}}
  nccl.all_reduce sum %x into %x count 8 on @c : !b, !b
  return
}
}
