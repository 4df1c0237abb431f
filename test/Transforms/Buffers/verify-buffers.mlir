// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-verify-buffers

// Buffers of one pool that lie apart are accepted.
module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  %at256 = arith.constant 256 : index
  %b = memref.view %pool[%at256][] : memref<1024xi8> to memref<64xf32>
  %at512 = arith.constant 512 : index
  %c = memref.view %pool[%at512][] : memref<1024xi8> to memref<64xf32>
  %request = nccl.all_reduce async sum %a into %b count 64 on @c : memref<64xf32>, memref<64xf32>
  linalg.copy ins(%a : memref<64xf32>) outs(%c : memref<64xf32>)
  nccl.wait %request
  return
}
}

// -----

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  %at256 = arith.constant 256 : index
  %b = memref.view %pool[%at256][] : memref<1024xi8> to memref<64xf32>
  %at128 = arith.constant 128 : index
  %c = memref.view %pool[%at128][] : memref<1024xi8> to memref<64xf32>
  // expected-note @below {{that call is here}}
  %request = nccl.send async %a to %i count 64 on @c : memref<64xf32>
  // expected-error @below {{a call in flight, but it writes bytes 128 to 256, which that call reads}}
  linalg.copy ins(%b : memref<64xf32>) outs(%c : memref<64xf32>)
  nccl.wait %request
  return
}
}

// -----

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  // expected-note @below {{that call is here}}
  %request = nccl.recv async %a from %i count 64 on @c : memref<64xf32>
  scf.for %trip = %i to %i step %i {
    // expected-error @below {{but it reads bytes 0 to 256, which that call writes}}
    %x = memref.load %a[%trip] : memref<64xf32>
  }
  nccl.wait %request
  return
}
}

// -----

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  nccl.group {
    // expected-note @below {{that call is here}}
    nccl.send %a to %i count 64 on @c : memref<64xf32>
    // expected-error @below {{expected to leave alone the buffers of another call of its group}}
    nccl.recv %a from %i count 64 on @c : memref<64xf32>
  }
  return
}
}

// -----

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  %at16 = arith.constant 16 : index
  %b = memref.view %pool[%at16][] : memref<1024xi8> to memref<64xf32>
  // expected-error @below {{in NCCL's in-place form, but got bytes 0 to 256 and 16 to 272 of one buffer}}
  nccl.all_reduce sum %a into %b count 64 on @c : memref<64xf32>, memref<64xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%pool: memref<1024xi8>, %i: index) {
  %at0 = arith.constant 0 : index
  %a = memref.view %pool[%at0][] : memref<1024xi8> to memref<64xf32>
  // expected-error @below {{since it has no in-place form}}
  nccl.all_to_all %a into %a count 32 on @c : memref<64xf32>, memref<64xf32>
  return
}
}

// -----

func.func @f(%x: memref<f32>, %pool: memref<0xi8> {shoal.pool}) attributes {shoal.pool_bytes = 0} {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{but it writes argument 0, which is not returned}}
  memref.store %zero, %x[] : memref<f32>
  return
}
