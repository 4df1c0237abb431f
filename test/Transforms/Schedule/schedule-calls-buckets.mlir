// A bucket has at most `bucket-bytes`. Each call here sends 256.
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-schedule-calls=bucket-bytes=1024 | FileCheck %s --check-prefix=FOUR
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-schedule-calls=bucket-bytes=512 | FileCheck %s --check-prefix=TWO
// RUN: shoal-opt %s --shoal-set-target='target=h100 remarks' --shoal-schedule-calls=bucket-bytes=256 2> %t \
// RUN:   | not grep nccl.group
// RUN: FileCheck %s --check-prefix=ONE < %t

// FOUR:         nccl.group {
// FOUR-COUNT-4:   nccl.all_reduce
// FOUR-NEXT:    }

// TWO:          nccl.group {
// TWO-COUNT-2:    nccl.all_reduce
// TWO-NEXT:     }
// TWO-NEXT:     nccl.group {
// TWO-COUNT-2:    nccl.all_reduce
// TWO-NEXT:     }

// ONE-COUNT-4:  remark: declined combine: the call fills a bucket by itself

!b = memref<64xf32>
module attributes {shoal.replicas = 8} {
  nccl.communicator @c over <all>
  func.func @main(%a: !b, %b: !b, %c: !b, %d: !b) {
    nccl.all_reduce sum %a into %a count 64 on @c : !b, !b
    nccl.all_reduce sum %b into %b count 64 on @c : !b, !b
    nccl.all_reduce sum %c into %c count 64 on @c : !b, !b
    nccl.all_reduce sum %d into %d count 64 on @c : !b, !b
    return
  }
}
