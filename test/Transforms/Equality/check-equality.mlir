// RUN: shoal-opt %s --split-input-file --shoal-check-equality --verify-diagnostics

module attributes {shoal.replicas = 6} {
func.func @a_pipeline_stage_may_communicate_alone(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %rank = shoal.rank
  %stage = arith.divui %rank, %two : index
  %first = arith.cmpi eq, %stage, %zero : index
  %root = arith.remui %stage, %two : index
  %y = scf.if %first -> tensor<4xf32> {
    %copy = shoal.broadcast %x root %root over <consecutive 2> : tensor<4xf32>
    scf.yield %copy : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  %end = arith.addi %rank, %two : index
  scf.for %same_trips = %rank to %end step %one {
    %sum = shoal.all_reduce add %x : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
}

// -----

module attributes {shoal.replicas = 6} {
func.func @branch(%x: tensor<4xf32>) {
  %two = arith.constant 2 : index
  // expected-note@below {{the difference enters with this shoal.rank over <all>}}
  %rank = shoal.rank
  // expected-note@+2 {{the difference passes here}}
  // expected-note@below {{replicas 0 and 2 may disagree; a shoal.all_reduce or shoal.broadcast over <consecutive 3> would fix that}}
  %first = arith.cmpi ult, %rank, %two : index
  // expected-note@below {{the branch is here}}
  scf.if %first {
    // expected-error@below {{expected all members of <consecutive 3> to reach this shoal.all_reduce together, but it is in a branch whose condition may differ between them, so it could hang}}
    %sum = shoal.all_reduce add %x over <consecutive 3> : tensor<4xf32>
  } else {
    %like = shoal.all_reduce add %x over <consecutive 3> : tensor<4xf32>
  }
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
// expected-note@+2 {{enters with argument 1 ('count'), which is shared only within <consecutive 2>}}
// expected-note@below {{over <orthogonal 3> would fix that}}
func.func @count(%x: tensor<4xf32>, %n: index {shoal.shared = #shoal.group<consecutive 2>, shoal.name = "count"},
                 %always: i1 {shoal.shared = #shoal.group<all>}) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  // expected-note@below {{the loop is here}}
  scf.for %i = %zero to %n step %one {
    scf.if %always {
      %fine = shoal.all_reduce add %x over <consecutive 2> : tensor<4xf32>
      // expected-error@below {{in a loop whose trip count may differ}}
      %sum = shoal.all_reduce add %x : tensor<4xf32>
    }
  }
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
func.func @until_converged(%x: tensor<4xf32>) {
  // expected-note@below {{the loop is here}}
  scf.while : () -> () {
    // expected-error@below {{in a loop whose trip count may differ}}
    %all = shoal.all_gather %x : tensor<4xf32> -> tensor<24xf32>
    // expected-note@below {{enters with this call of 'goes_on', whose body the compiler cannot see}}
    %answer = shoal.invoke "goes_on"() -> tensor<i1>
    // expected-note@+2 {{the difference passes here}}
    // expected-note@below {{would fix that}}
    %more = tensor.extract %answer[] : tensor<i1>
    scf.condition(%more)
  } do {
    scf.yield
  }
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
// expected-note@+2 {{enters with argument 1, which is not annotated as shared}}
// expected-note@below {{or shoal.assume_shared if you know that they agree}}
func.func @root(%x: tensor<4xf32>, %root: index) {
  %assumed = shoal.assume_shared %root : index
  %copy = shoal.broadcast %x root %assumed : tensor<4xf32>
  // expected-error@below {{expected all members of <all> to agree on the root of this shoal.reduce, but it may differ between them}}
  %sum = shoal.reduce add %x root %root : tensor<4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
func.func @state(%w: tensor<4xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0, shoal.name = "w"},
                 // expected-note@below {{enters with argument 1}}
                 %g: tensor<4xf32>) -> tensor<4xf32> {
  // expected-note@below {{this shoal.all_reduce leaves it equal only within <consecutive 2>}}
  %rows = shoal.all_reduce mean %g over <consecutive 2> : tensor<4xf32>
  // expected-note@+2 {{the difference passes here}}
  // expected-note@below {{over <orthogonal 3> would fix that}}
  %new = arith.subf %w, %rows : tensor<4xf32>
  // expected-error@below {{expected the next value of argument 0 ('w') to be equal within <all>, as shoal.shared says, but it may differ, so the replicas would drift apart}}
  return %new : tensor<4xf32>
}
}

// -----

module attributes {shoal.replicas = 6} {
// expected-note@below {{enters with argument 2}}
func.func @chosen(%a: f32 {shoal.shared = #shoal.group<all>}, %b: f32 {shoal.shared = #shoal.group<all>}, %which: i1)
    -> (f32 {shoal.shared = #shoal.group<all>}) {
  // expected-note@+2 {{the replicas may take different paths through this scf.if}}
  // expected-note@below {{would fix that}}
  %either = scf.if %which -> f32 { scf.yield %a : f32 } else { scf.yield %b : f32 }
  // expected-error@below {{expected result 0 to be equal within <all>}}
  return %either : f32
}
}

// -----

module attributes {shoal.replicas = 6} {
// expected-note@+2 {{enters with argument 0}}
// expected-note@below {{would fix that}}
func.func @pieces(%x: tensor<2xf32>)
    -> (tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 4 over <consecutive 2>>]}) {
  // expected-error@below {{expected result 0 to be equal within <orthogonal 3>, as shoal.split says}}
  return %x : tensor<2xf32>
}
}
