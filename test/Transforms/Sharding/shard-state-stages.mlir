// What each stage and the shard size change in a step that adds up microbatches.
// RUN: shoal-opt %s --shoal-shard-state=stage=0 | FileCheck %s --check-prefix=ZERO --implicit-check-not=shoal.chunk
// RUN: shoal-opt %s --shoal-shard-state=stage=1 | FileCheck %s --check-prefix=AFTER
// RUN: shoal-opt %s --shoal-shard-state=stage=2 --shoal-verify-chunks | FileCheck %s --check-prefix=INSIDE
// RUN: shoal-opt %s --shoal-shard-state='stage=2 deterministic' | FileCheck %s --check-prefix=AFTER
// RUN: shoal-opt %s --shoal-shard-state=stage=3 --shoal-verify-chunks | FileCheck %s --check-prefix=THREE
// RUN: shoal-opt %s --shoal-shard-state='stage=1 members=2' | FileCheck %s --check-prefix=PAIRS
// RUN: not shoal-opt %s --shoal-shard-state='stage=1 members=3' 2>&1 | FileCheck %s --check-prefix=UNEVEN
// RUN: not shoal-opt %s --shoal-shard-state='stage=1 members=8' 2>&1 | FileCheck %s --check-prefix=TOO-MANY
// RUN: not shoal-opt %s --shoal-shard-state=stage=4 2>&1 | FileCheck %s --check-prefix=NO-STAGE

// ZERO: shoal.all_reduce add %{{.+}} : tensor<4096xf32>

// AFTER:     scf.for {{.*}} -> (tensor<4096xf32>)
// AFTER-NOT:   shoal.chunk_reduce
// AFTER:       scf.yield
// AFTER:     shoal.chunk_reduce add @{{.*}} : tensor<1024xf32>

// No whole gradient outlives an iteration.
// INSIDE:     scf.for {{.*}}tensor<1024xf32>
// INSIDE:       shoal.chunk_reduce add @{{.*}} : tensor<1024xf32>
// INSIDE:       scf.yield
// INSIDE-NOT: shoal.chunk_reduce

// The weight and the frozen one are both kept as shards, and gathered to be read.
// THREE:         func.func @main(
// THREE-SAME:      %{{.+}}: tensor<3x4096xf32>, %{{.+}}: tensor<1024xf32> {{.*}}, %{{.+}}: tensor<1024xf32>
// THREE-COUNT-2: shoal.chunk_access
// THREE-NOT:     shoal.all_gather

// Two neighbours share a copy, and the halves are summed across the copies.
// PAIRS: shoal.chunk {{.*}} over <consecutive 2>
// PAIRS: %[[HALF:.+]] = shoal.chunk_reduce add @{{.*}} : tensor<2048xf32>
// PAIRS: shoal.all_reduce add %[[HALF]] over <orthogonal 2>

// UNEVEN:   error: expected a shard size that divides the 4 members that share this state, but got 3
// TOO-MANY: error: expected a shard size that divides the members of a group, but got 8 for 4 replicas
// NO-STAGE: error: expected a stage from 0 to 3
!t = tensor<4096xf32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 4} {
  func.func @main(%w: !t {shoal.shared = #all, shoal.next = 0}, %frozen: !t {shoal.shared = #all},
                  %batches: tensor<3x4096xf32>) -> !t {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %zeros = arith.constant dense<0.0> : !t
    %own = scf.for %i = %c0 to %c3 step %c1 iter_args(%total = %zeros) -> !t {
      %x = tensor.extract_slice %batches[%i, 0] [1, 4096] [1, 1] : tensor<3x4096xf32> to !t
      %hidden = arith.mulf %x, %frozen : !t
      %term = arith.mulf %hidden, %w : !t
      %next = arith.addf %total, %term : !t
      scf.yield %next : !t
    }
    %g = shoal.all_reduce add %own : !t
    %w1 = arith.subf %w, %g : !t
    return %w1 : !t
  }
}
