// RUN: echo '{"format": 1, "base": "h100", "transports": {"nccl": {"replicas_per_host": 4, "network_gbps": 1}}}' > %t.json
// RUN: shoal-opt %s --shoal-set-target='target=%t.json remarks' --shoal-split-by-hosts --verify-diagnostics | FileCheck %s
// RUN: shoal-opt %s --shoal-lower='entry=large target=%t.json' | FileCheck %s --check-prefix=SPLIT
// RUN: shoal-opt %s --shoal-lower='entry=large target=%t.json deterministic' | FileCheck %s --check-prefix=WHOLE
// RUN: shoal-opt %s --shoal-lower='entry=large target=%t.json O0' | FileCheck %s --check-prefix=WHOLE

// SPLIT:     nccl.reduce_scatter
// WHOLE-NOT: nccl.reduce_scatter

!large = tensor<4000001xf32>
!counts = tensor<4000001xi32>

module attributes {shoal.replicas = 12} {

// CHECK-LABEL: func.func @large
// CHECK-NEXT:  shoal.reduce_scatter square_add %arg0 over <consecutive 4> {{.*}} -> tensor<1000001xf32>
// CHECK-NEXT:  shoal.all_reduce add {{.*}} over <orthogonal 3>
// CHECK-NEXT:  shoal.all_gather {{.*}} over <consecutive 4> {{.*}} -> tensor<4000001xf32>
func.func @large(%x: !large) -> !large {
  // expected-remark@below {{made split by hosts: three calls take}}
  %sum = shoal.all_reduce square_add %x : !large
  return %sum : !large
}

// CHECK-LABEL: func.func @declined
// CHECK-NOT:   shoal.reduce_scatter
func.func @declined(%x: !large, %n: !counts, %small: tensor<4xf32>) {
  %inside = shoal.all_reduce add %x over <consecutive 4> : !large
  %across = shoal.all_reduce add %x over <orthogonal 3> : !large
  // expected-remark@below {{declined split by hosts: three calls take}}
  %slower = shoal.all_reduce add %small : tensor<4xf32>
  // expected-remark@below {{declined split by hosts: an integer mean rounds each time}}
  %mean = shoal.all_reduce mean %n : !counts
  // expected-remark@below {{declined split by hosts: the hosts hold unequal shares}}
  %uneven = shoal.all_reduce add %x over <consecutive 6> : !large
  // expected-remark@below {{declined split by hosts: the groups lie differently on hosts}}
  %crossed = shoal.all_reduce add %x over <[[0, 1, 4, 5, 8, 9], [2, 6, 10, 3, 7, 11]]> : !large
  return
}

}
