// RUN: not shoal-compile %s --target h100 --backend threads 2>&1 | FileCheck %s --check-prefix=THREADS
// RUN: not shoal-compile %s --backend nccl --target cpu 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not shoal-compile %s --target v100 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: shoal-opt %s --shoal-lower='target=h100 tf32' | FileCheck %s

// THREADS: expected the back end nccl for the target h100, but got threads
// CPU:     expected the back end threads or mpi for the target cpu, but got nccl
// UNKNOWN: expected cpu, a100, h100, h200 or a target file, but cannot read 'v100'

// A large call is not cut to feed the kernel after it.
// CHECK-NOT: scf.for
// CHECK:     nccl.all_reduce {{.*}} count 16777216
// CHECK-NOT: nccl.all_reduce
!large = tensor<16777216xf32>
module attributes {shoal.replicas = 4} {
  func.func @main(%w: !large, %grad: !large) -> !large {
    %sum = shoal.all_reduce add %grad : !large
    %new = arith.subf %w, %sum : !large
    return %new : !large
  }
}
