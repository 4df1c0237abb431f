// RUN: shoal-opt %s --shoal-verify-chunks --verify-diagnostics

shoal.blocks @cache 1 x tensor<8xf32>
shoal.chunk @a in @cache : tensor<8xf32> holds [tensor<4xf32>, tensor<4xf32>]
shoal.chunk @b in @cache : tensor<4xf32> holds [tensor<4xf32>]
shoal.chunk @own : tensor<4xf32> holds [tensor<4xf32>]

func.func @all_nine_moves(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  shoal.chunk_move @b[0] to free
  shoal.chunk_move @b[0] to hold
  shoal.chunk_move @b[0] to free
  shoal.chunk_move @b[0] to compute
  shoal.chunk_move @b[0] to hold
  shoal.chunk_move @b[0] to compute
  shoal.chunk_move @b[0] to hold_after_backward
  shoal.chunk_move @b[0] to compute
  shoal.chunk_move @b[0] to hold_after_backward
  shoal.chunk_move @b[0] to ready_for_reduce
  shoal.chunk_move @b[0] to hold
  shoal.chunk_move @b[0] to hold
  return
}

func.func @a_reduce_frees_the_block(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  shoal.chunk_access @b from %x : tensor<4xf32>
  shoal.chunk_access @own from %x : tensor<4xf32>
  %r = shoal.chunk_read @b[0] : tensor<4xf32>
  shoal.chunk_write @b[0] = %y : tensor<4xf32>
  %m = shoal.chunk_reduce add @b : tensor<4xf32>
  shoal.chunk_access @a from %x : tensor<4xf32>
  return
}

func.func @illegal_move(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-error @+1 {{expected a legal move of tensor 0 of @b, but got hold to hold_after_backward}}
  shoal.chunk_move @b[0] to hold_after_backward
  return
}

func.func @read_after_write(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  shoal.chunk_move @b[0] to compute
  shoal.chunk_write @b[0] = %y : tensor<4xf32>
  // expected-error @+1 {{but got ready_for_reduce to compute}}
  %r = shoal.chunk_read @b[0] : tensor<4xf32>
  return
}

func.func @write_in_hold(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-error @+1 {{but got hold to ready_for_reduce}}
  shoal.chunk_write @b[0] = %y : tensor<4xf32>
  return
}

func.func @read_after_release(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  shoal.chunk_release @b
  // expected-error @+1 {{expected @b to be gathered, but it is sharded}}
  %r = shoal.chunk_read @b[0] : tensor<4xf32>
  return
}

func.func @view_after_release(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  %r = shoal.chunk_read @b[0] : tensor<4xf32>
  %part = tensor.extract_slice %r[0] [2] [1] : tensor<4xf32> to tensor<2xf32>
  shoal.chunk_move @b[0] to hold
  // expected-note @+1 {{released here}}
  shoal.chunk_release @b
  shoal.chunk_access @b from %x : tensor<4xf32>
  // expected-error @+1 {{expected @b to be gathered while its tensor 0 is used}}
  %sum = arith.addf %part, %part : tensor<2xf32>
  return
}

func.func @early_reduce(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_move @a[0] to free
  shoal.chunk_write @a[0] = %y : tensor<4xf32>
  // expected-error @+1 {{expected every tensor of @a to be ready_for_reduce, but tensor 1 is in hold}}
  %m = shoal.chunk_reduce add @a : tensor<4xf32>
  return
}

func.func @no_free_block(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-note @+1 {{@a takes one here}}
  shoal.chunk_access @a from %x : tensor<4xf32>
  // expected-error @+1 {{expected a free block of @cache for @b, but all 1 are taken}}
  shoal.chunk_access @b from %x : tensor<4xf32>
  return
}

func.func @another_shard(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-note @+1 {{gathered here}}
  shoal.chunk_access @b from %x : tensor<4xf32>
  // expected-error @+1 {{it is gathered from another shard}}
  shoal.chunk_access @b from %y : tensor<4xf32>
  return
}

func.func @release_in_compute(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  %r = shoal.chunk_read @b[0] : tensor<4xf32>
  // expected-error @+1 {{expected no tensor of @b in compute, but got tensor 0}}
  shoal.chunk_release @b
  return
}

func.func @release_of_a_private_block(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @own from %x : tensor<4xf32>
  // expected-error @+1 {{@own owns a private one}}
  shoal.chunk_release @own
  return
}

func.func @balanced_branch(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  scf.if %if {
    shoal.chunk_access @b from %x : tensor<4xf32>
    shoal.chunk_release @b
  }
  shoal.chunk_access @a from %x : tensor<4xf32>
  return
}

func.func @branch_keeps_a_block(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-error @+1 {{expected a loop or branch to leave @b as it found it, but it stays gathered}}
  scf.if %if {
    shoal.chunk_access @b from %x : tensor<4xf32>
  }
  return
}

func.func @branch_moves_a_tensor(%x: tensor<4xf32>, %y: tensor<4xf32>, %if: i1) {
  // expected-error @+1 {{but tensor 0 goes from hold to free}}
  scf.if %if {
    shoal.chunk_move @b[0] to free
  }
  return
}

func.func @branch_releases_a_block(%x: tensor<4xf32>, %if: i1) {
  shoal.chunk_access @b from %x : tensor<4xf32>
  // expected-error @+1 {{expected a loop or branch to leave @b as it found it, but it is released}}
  scf.if %if {
    shoal.chunk_release @b
  }
  return
}
