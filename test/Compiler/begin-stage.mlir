// RUN: shoal-opt %s --split-input-file --verify-diagnostics \
// RUN:   --shoal-begin-stage='stage=fuse options={chunk-bytes=1KiB}' | FileCheck %s

// CHECK-LABEL: module @options_are_joined
// CHECK-SAME:    shoal.lowered_with = "replicas=2 chunk-bytes=1024 shard-state=1"
module @options_are_joined attributes {
  shoal.stage = "distribute", shoal.lowered_with = "replicas=2 shard-state=1 chunk-bytes=64"} {}

// -----

// expected-error @below {{ready for the stage 'fuse', but got one that is only at 'input'}}
module {}

// -----

// expected-error @below {{but got one that is lowered already, to 'fuse'}}
module attributes {shoal.stage = "fuse"} {}

// -----

// expected-error @below {{lowered with: --shoal-fuse-stage='replicas=2 chunk-bytes=1024 deterministic'}}
module attributes {shoal.stage = "distribute", shoal.lowered_with = "replicas=2 deterministic"} {}

// -----

// expected-error @below {{shoal.lowered_with: --replicas: expected}}
module attributes {shoal.stage = "distribute", shoal.lowered_with = "replicas=two"} {}

// -----

// expected-error @below {{expected shoal.stage to be one of input, prepare, distribute}}
module attributes {shoal.stage = "fused"} {}
