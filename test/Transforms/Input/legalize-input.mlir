// RUN: shoal-opt %s --shoal-legalize-input --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=? --implicit-check-not=tosa. --implicit-check-not=ml_program. \
// RUN:       --implicit-check-not=memref. --implicit-check-not=tensor.cast

// CHECK-LABEL: func.func @signs(%arg0: tensor<2xi8> {shoal.unsigned}, %arg1: tensor<2xi8>)
// CHECK-SAME:  -> (tensor<2xi8> {shoal.unsigned}, tensor<2xi8>)
// CHECK-NEXT:  shoal.all_reduce umax %arg0
// CHECK-NEXT:  shoal.all_reduce max %arg1
// CHECK-NEXT:  return
module attributes {shoal.replicas = 2} {
  func.func @signs(%u: tensor<2xui8>, %s: tensor<2xsi8>) -> (tensor<2xui8>, tensor<2xi8>) {
    %a = shoal.all_reduce max %u : tensor<2xui8>
    %b = shoal.all_reduce max %s : tensor<2xsi8>
    %c = tensor.bitcast %b : tensor<2xsi8> to tensor<2xi8>
    return %a, %c : tensor<2xui8>, tensor<2xi8>
  }
}

// -----

// CHECK-LABEL: func.func @globals
// CHECK-NEXT:  arith.constant dense<[1, 2]>
// CHECK-NEXT:  arith.constant dense<[3, -1]>
// CHECK-NEXT:  return
ml_program.global private mutable @unused(dense<0> : tensor<i64>) : tensor<i64>
memref.global @unused_buffer : memref<2xi8> = uninitialized
ml_program.global private @a(dense<[1, 2]> : tensor<2xi8>) : tensor<2xi8>
memref.global constant @b : memref<2xui8> = dense<[3, 255]>
func.func @globals() -> (tensor<2xi8>, tensor<2xui8>) {
  %a = ml_program.global_load @a : tensor<2xi8>
  %buffer = memref.get_global @b : memref<2xui8>
  %b = bufferization.to_tensor %buffer : memref<2xui8> to tensor<2xui8>
  return %a, %b : tensor<2xi8>, tensor<2xui8>
}

// -----

// CHECK-LABEL: func.func @shape_arithmetic(%arg0: tensor<6xf32>) -> tensor<3x2xf32>
// CHECK:       tensor.extract_slice %arg0[0] [3] [1]
// CHECK:       tensor.pad
// CHECK:       tensor<3xf32> to tensor<6xf32>
// CHECK:       tensor.expand_shape {{.*}} output_shape [2, 3]
// CHECK:       tensor.reshape {{.*}} -> tensor<3x2xf32>
func.func @shape_arithmetic(%x: tensor<6xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %d = tensor.cast %x : tensor<6xf32> to tensor<?xf32>
  %n = tensor.dim %d, %c0 : tensor<?xf32>
  %half = arith.divui %n, %c2 : index
  %front = tensor.extract_slice %d[0] [%half] [1] : tensor<?xf32> to tensor<?xf32>
  %padded = tensor.pad %front low[0] high[%half] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<?xf32> to tensor<?xf32>
  %rows = tensor.expand_shape %padded [[0, 1]] output_shape [2, %half] : tensor<?xf32> into tensor<2x?xf32>
  %shape = tensor.from_elements %half, %c2 : tensor<2xindex>
  %y = tensor.reshape %rows(%shape) : (tensor<2x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: func.func @loops_and_branches
// CHECK:       scf.for {{.*}} -> (tensor<2xf32>, index)
// CHECK-NEXT:  tensor.empty() : tensor<2xf32>
// CHECK-NOT:   scf.if
func.func @loops_and_branches(%x: tensor<2xf32>, %steps: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %d = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  %n = tensor.dim %d, %c0 : tensor<?xf32>
  %last:2 = scf.for %i = %c0 to %steps step %c1 iter_args(%a = %d, %size = %n) -> (tensor<?xf32>, index) {
    %empty = tensor.empty(%size) : tensor<?xf32>
    %b = linalg.exp ins(%a : tensor<?xf32>) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
    scf.yield %b, %size : tensor<?xf32>, index
  }
  %single = arith.cmpi eq, %last#1, %c1 : index
  %y = scf.if %single -> tensor<?xf32> {
    %one = tensor.cast %last#0 : tensor<?xf32> to tensor<1xf32>
    %back = tensor.cast %one : tensor<1xf32> to tensor<?xf32>
    scf.yield %back : tensor<?xf32>
  } else {
    scf.yield %last#0 : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// -----

// Upstream's folders would drop both ops.
// CHECK-LABEL: func.func @tosa_is_not_folded
// CHECK:       math.log
// CHECK:       math.exp
func.func @tosa_is_not_folded(%x: tensor<2xf32>) -> tensor<2xf32> {
  %log = tosa.log %x : (tensor<2xf32>) -> tensor<*xf32>
  %y = tosa.exp %log : (tensor<*xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

ml_program.global private mutable @count(dense<0> : tensor<i64>) : tensor<i64>
func.func @mutable_global() -> tensor<i64> {
  // expected-error @below {{@count is mutable or has none; make it an argument, with shoal.next if the step changes it}}
  %count = ml_program.global_load @count : tensor<i64>
  return %count : tensor<i64>
}

// -----

func.func @tosa_variable(%x: tensor<2xf32>) {
  // expected-error @below {{@total is mutable or has none}}
  tosa.variable_write @total, %x : tensor<2xf32>
  return
}
tosa.variable @total = dense<0.0> : tensor<2xf32>

// -----

memref.global constant @table : memref<2xi8> = dense<[3, 4]>
func.func @write_to_a_constant(%x: i8, %i: index) {
  %table = memref.get_global @table : memref<2xi8>
  // expected-error @below {{expected a constant buffer to be read by 'memref.load' or 'bufferization.to_tensor', but got 'memref.store'}}
  memref.store %x, %table[%i] : memref<2xi8>
  return
}

// -----

// expected-error @below {{expected a static shape, but got 'tensor<?xf32>', whose sizes do not follow from constants; compile the program once for each size, or pad to the largest}}
func.func @dynamic_argument(%x: tensor<?xf32>) {
  return
}

// -----

func.func @size_from_data(%n: index) {
  // expected-error @below {{whose sizes do not follow from constants}}
  %empty = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

func.func @false_cast(%x: tensor<2xf32>) {
  %d = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  // expected-error @below {{expected 'tensor<3xf32>', but the sizes work out to 'tensor<2xf32>'}}
  %y = tensor.cast %d : tensor<?xf32> to tensor<3xf32>
  return
}

// -----

func.func @growing_tensor(%x: tensor<2xf32>, %n: index) {
  %d = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  %y = scf.for %i = %n to %n step %n iter_args(%a = %d) -> tensor<?xf32> {
    %b = tensor.concat dim(0) %a, %a : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    // expected-error @below {{expected 'tensor<2xf32>', but the sizes work out to 'tensor<4xf32>'}}
    scf.yield %b : tensor<?xf32>
  }
  return
}

// -----

func.func @custom_op(%x: tensor<2xf32>) {
  // expected-error @below {{no lowering for 'tosa.custom' with these types and operands}}
  %y = tosa.custom %x {operator_name = "f", domain_name = "", implementation_attrs = ""} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @dequantize(%x: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{no lowering for 'quant.dcast'; run mlir-opt's --lower-quant-ops first}}
  %y = quant.dcast %x : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xf32>
  return
}

// -----

func.func @no_wider_integer(%x: tensor<2xui64>) {
  // expected-error @below {{no lowering for 'tosa.maximum' on 'tensor<2xui64>'; use 'tensor.bitcast' and the unsigned ops of 'arith'}}
  %y = tosa.maximum %x, %x : (tensor<2xui64>, tensor<2xui64>) -> tensor<2xui64>
  return
}

// -----

// expected-error @below {{expected shoal.unsigned on integers, but got 'tensor<2xf32>'}}
func.func @unsigned_floats(%x: tensor<2xf32> {shoal.unsigned}) {
  return
}
