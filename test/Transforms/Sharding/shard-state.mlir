// RUN: shoal-opt %s --shoal-shard-state=stage=1 | FileCheck %s --check-prefix=ONE
// RUN: shoal-opt %s --shoal-shard-state='stage=3 chunk-bytes=64' --shoal-verify-chunks \
// RUN:   | FileCheck %s --check-prefix=THREE
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-shard-state='stage=3 chunk-bytes=64' \
// RUN:   --shoal-verify-chunks | FileCheck %s --check-prefix=AHEAD

// Both weights share one chunk and one kernel.
// ONE:      func.func @main(%{{.*}}: tensor<16xf32>, %[[CHUNK:.+]]: tensor<32xf32>
// ONE-NOT:    shoal.all_reduce
// ONE:        shoal.chunk_reduce mean @{{.*}} : tensor<16xf32>
// ONE:        arith.subf
// ONE-NOT:    arith.subf
// ONE:        %[[NEXT:.+]] = shoal.all_gather {{.*}} -> tensor<32xf32>
// ONE:        return %[[NEXT]]

// With one block, only the chunk at the turn is not gathered again.
// THREE:      shoal.blocks @main.blocks 1 x tensor<64xi8>
// THREE:      shoal.chunk_access [[A:@[^ ]+]] from
// THREE-NOT:  shoal.chunk_access
// THREE:      shoal.chunk_release [[A]]
// THREE-NEXT: shoal.chunk_access [[B:@[^ ]+]] from
// THREE-NOT:  shoal.chunk_access
// THREE:      shoal.chunk_release [[B]]
// THREE:      shoal.chunk_access [[A]] from
// THREE-NOT:  shoal.chunk_access

// Where calls overlap compute, the second gather starts before the first read.
// AHEAD:      shoal.blocks @main.blocks 2 x tensor<64xi8>
// AHEAD:      shoal.chunk_access
// AHEAD-NEXT: shoal.chunk_access
// AHEAD-NEXT: shoal.chunk_read
// AHEAD-NOT:  shoal.chunk_access
module attributes {shoal.replicas = 2} {
  func.func @main(%a: tensor<16xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0},
                  %b: tensor<16xf32> {shoal.shared = #shoal.group<all>, shoal.next = 1},
                  %x: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {
    %h = arith.mulf %x, %a : tensor<16xf32>
    %y = arith.mulf %h, %b : tensor<16xf32>
    %db = arith.mulf %y, %h : tensor<16xf32>
    %dh = arith.mulf %y, %b : tensor<16xf32>
    %da = arith.mulf %dh, %a : tensor<16xf32>
    %ga = shoal.all_reduce mean %da : tensor<16xf32>
    %gb = shoal.all_reduce mean %db : tensor<16xf32>
    %a1 = arith.subf %a, %ga : tensor<16xf32>
    %b1 = arith.subf %b, %gb : tensor<16xf32>
    return %a1, %b1 : tensor<16xf32>, tensor<16xf32>
  }
}
