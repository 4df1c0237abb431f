// RUN: rm -rf %t && shoal-opt %s --shoal-end-stage='stage=fuse dump-dir=%t' | FileCheck %s
// RUN: FileCheck %s --check-prefixes=CHECK,FILE < %t/3-fuse.mlir
// RUN: not shoal-opt %s --shoal-end-stage=stage=fused 2>&1 | FileCheck %s --check-prefix=ERROR

// CHECK: shoal.stage = "fuse"
// FILE:  loc("{{.*}}end-stage.mlir":[[@LINE+2]]:1)
// ERROR: expected the name of a stage, but got 'fused'
module {}
