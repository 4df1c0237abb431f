// RUN: shoal-opt %s --shoal-search | FileCheck %s --check-prefixes=CHECK,PLAN
// RUN: shoal-opt %s --shoal-search=apply | FileCheck %s --check-prefixes=CHECK,APPLY
// RUN: shoal-opt %s --shoal-search='options={memory-limit=1}' | FileCheck %s --check-prefix=TIGHT

// The entry that is given stays.
// CHECK:      shoal.plan = {bucket_bytes = 65536 : i64, move_calls = 1 : i64, pool_bytes =
// PLAN-SAME:    shoal.stage = "fuse"
// PLAN-COUNT-2: shoal.all_reduce
// APPLY-SAME:   shoal.stage = "plan"
// APPLY:        nccl.all_reduce

// With no room, the schedule gets only what the temporaries take anyway.
// TIGHT: pool_bytes = 0 : i64, spare_bytes = 0 : i64}
module attributes {shoal.replicas = 2, shoal.stage = "fuse", shoal.plan = {bucket_bytes = 65536}} {
  func.func @main(%a: tensor<256xf32>, %b: tensor<256xf32>) -> (tensor<256xf32>, tensor<256xf32>) {
    %x = shoal.all_reduce add %a : tensor<256xf32>
    %y = shoal.all_reduce add %b : tensor<256xf32>
    return %x, %y : tensor<256xf32>, tensor<256xf32>
  }
}
