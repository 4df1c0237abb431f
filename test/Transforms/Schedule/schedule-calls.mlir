// RUN: shoal-opt %s --shoal-set-target='target=h100 remarks' --shoal-configure=replicas=8 --shoal-generalize \
// RUN:   --shoal-fuse --convert-shoal-to-nccl -o %t
// RUN: shoal-opt %t --shoal-schedule-calls=pool-bytes=4000000000 --shoal-fold --shoal-verify-buffers \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope 2> %t.remarks | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t.remarks
// RUN: shoal-opt %t --shoal-schedule-calls --shoal-fold 2> /dev/null | FileCheck %s --check-prefix=TIGHT

!v = tensor<64xf32>
!big = tensor<4096x4096xf32>
!piece = tensor<512x4096xf32>

// REMARK-DAG: made combine: 2 calls of 512 bytes in all become one bucket
// REMARK-DAG: made combine: 2 calls of 512 bytes in all become one group
// REMARK-DAG: declined combine: no other call of its kind is independent of it

// CHECK-LABEL: func.func @producers_write_into_the_bucket
// CHECK:         %[[BUCKET:.+]] = memref.alloc() : memref<128xf32>
// CHECK-NOT:     linalg.copy
// CHECK:         nccl.all_reduce sum %[[BUCKET]] into %[[BUCKET]] count 128 {{.*}} loc(fused[{{.*}}:{{.*}}, {{.*}}:{{.*}}])
// CHECK-NOT:     {{nccl.|linalg.copy}}
// CHECK:         return
func.func @producers_write_into_the_bucket(%w: !v {shoal.next = 0}, %u: !v {shoal.next = 1}) -> (!v, !v) {
  %g = math.exp %w : !v
  %a = shoal.all_reduce add %g : !v
  %h = math.exp %u : !v
  %b = shoal.all_reduce add %h : !v
  %c = arith.subf %w, %a : !v
  %d = arith.subf %u, %b : !v
  return %c, %d : !v, !v
}

// CHECK-LABEL: func.func @a_group_needs_no_copies
// CHECK-NEXT:    nccl.group {
// CHECK-NEXT:      nccl.all_reduce sum %arg0 into %arg2
// CHECK-NEXT:      nccl.all_reduce sum %arg1 into %arg3
func.func @a_group_needs_no_copies(%x: !v, %y: !v) -> (!v, !v) {
  %a = shoal.all_reduce add %x : !v
  %b = shoal.all_reduce add %y : !v
  return %a, %b : !v, !v
}

// CHECK-LABEL: func.func @two_chains_give_two_launches
// CHECK-NEXT:    nccl.group {
// CHECK-NEXT:      nccl.all_reduce sum %arg0
// CHECK-NEXT:      nccl.all_reduce sum %arg1
// CHECK-NEXT:    }
// CHECK-NEXT:    nccl.group {
// CHECK-NEXT:      nccl.all_reduce sum %arg2
// CHECK-NEXT:      nccl.all_reduce sum %arg3
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @two_chains_give_two_launches(%x: !v, %y: !v) -> (!v, !v) {
  %a = shoal.all_reduce add %x : !v
  %b = shoal.all_reduce add %a : !v
  %c = shoal.all_reduce add %y : !v
  %d = shoal.all_reduce add %c : !v
  return %b, %d : !v, !v
}

// Joining both kinds would make each pair wait for the other.
// CHECK-LABEL: func.func @crossed_chains_form_no_cycle
// CHECK-COUNT-4: nccl.all_reduce {{.*}} count 64 on
func.func @crossed_chains_form_no_cycle(%x: !v, %y: !v) -> (!v, !v) {
  %a = shoal.all_reduce add %x : !v
  %b = shoal.all_reduce mul %a : !v
  %c = shoal.all_reduce mul %y : !v
  %d = shoal.all_reduce add %c : !v
  return %b, %d : !v, !v
}

// CHECK-LABEL: func.func @other_kinds_groups_and_pins_stay_apart
// CHECK-NOT:     nccl.group
// CHECK:         return
func.func @other_kinds_groups_and_pins_stay_apart(%x: !v, %y: !v) -> (!v, !v, !v, !v) {
  %a = shoal.all_reduce add %x : !v
  %b = shoal.all_reduce mul %x : !v
  %c = shoal.all_reduce add %x over <consecutive 2> : !v
  %d = shoal.all_reduce add %y {shoal.pinned = 0} : !v
  return %a, %b, %c, %d : !v, !v, !v, !v
}

// CHECK-LABEL: func.func @a_gather_starts_early_if_it_fits
// CHECK:         nccl.all_gather
// CHECK:         math.exp
// TIGHT-LABEL: func.func @a_gather_starts_early_if_it_fits
// TIGHT:         math.exp
// TIGHT:         "reduction"
// TIGHT:         nccl.all_gather
func.func @a_gather_starts_early_if_it_fits(%x: !big, %w: !piece) -> (!big, !big) {
  %h = math.exp %x : !big
  %y = linalg.matmul ins(%h, %h : !big, !big) outs(%x : !big) -> !big
  %whole = shoal.all_gather %w dim 0 : !piece -> !big
  %z = arith.addf %y, %whole : !big
  return %y, %z : !big, !big
}

// CHECK-LABEL: func.func @a_barrier_holds_a_gather_back
// CHECK:         math.exp
// CHECK:         nccl.all_gather
func.func @a_barrier_holds_a_gather_back(%x: !big, %w: !piece) -> (!big, !big) {
  %h = math.exp %x : !big
  %later:2 = shoal.barrier %h, %w : !big, !piece
  %whole = shoal.all_gather %later#1 dim 0 : !piece -> !big
  return %later#0, %whole : !big, !big
}

// CHECK-LABEL: func.func @an_update_waits_behind_other_work_if_it_fits
// CHECK:         nccl.all_reduce
// CHECK:         "reduction"
// CHECK:         arith.subf
// TIGHT-LABEL: func.func @an_update_waits_behind_other_work_if_it_fits
// TIGHT:         nccl.all_reduce
// TIGHT:         arith.subf
// TIGHT:         "reduction"
func.func @an_update_waits_behind_other_work_if_it_fits(%w: !big {shoal.next = 0}, %x: !big) -> (!big, !big) {
  %mean = shoal.all_reduce mean %x : !big
  %next = arith.subf %w, %mean : !big
  %h = math.exp %x : !big
  %y = linalg.matmul ins(%h, %h : !big, !big) outs(%x : !big) -> !big
  return %next, %y : !big, !big
}
