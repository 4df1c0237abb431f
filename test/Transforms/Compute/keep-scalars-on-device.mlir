// Outside a kernel, each `tensor.extract` is a wait of the host.
// RUN: shoal-opt %s --shoal-generalize --shoal-keep-scalars-on-device | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: func.func @arithmetic_on_an_element_becomes_kernels
// CHECK-NOT:     tensor.extract
// CHECK:         %[[ROOT:.+]] = linalg.generic {{.*}} ins(%arg0 : tensor<f32>)
// CHECK:           math.sqrt
// CHECK-NOT:     tensor.extract
// CHECK:         linalg.generic {{.*}} ins(%[[ROOT]] : tensor<f32>)
func.func @arithmetic_on_an_element_becomes_kernels(%squares: tensor<f32>) -> !v {
  %sum = tensor.extract %squares[] : tensor<f32>
  %norm = math.sqrt %sum : f32
  %y = tensor.splat %norm : !v
  return %y : !v
}

// CHECK-LABEL: func.func @moved_element_is_a_copy_on_the_device
// CHECK:         %[[ELEMENT:.+]] = linalg.generic
// CHECK:           tensor.extract %arg0[%arg1]
// CHECK:         tensor.insert_slice %[[ELEMENT]] into %arg0[%arg2] [1] [1]
func.func @moved_element_is_a_copy_on_the_device(%x: !v, %from: index, %to: index) -> !v {
  %element = tensor.extract %x[%from] : !v
  %y = tensor.insert %element into %x[%to] : !v
  return %y : !v
}

// CHECK-LABEL: func.func @loop_on_scalars_is_one_kernel
// CHECK-NOT:     tensor.extract
// CHECK:         linalg.generic {{.*}} ins(%arg0 : tensor<f32>)
// CHECK:           scf.for {{.*}} -> (f32)
func.func @loop_on_scalars_is_one_kernel(%start: tensor<f32>, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %start[] : tensor<f32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%value = %first) -> f32 {
    %next = math.sin %value : f32
    scf.yield %next : f32
  }
  %y = tensor.splat %last : !v
  return %y : !v
}

// CHECK-LABEL: func.func @loop_of_the_host_carries_a_tensor
// CHECK:         scf.for {{.*}} iter_args(%{{.+}} = %arg0) -> (tensor<f32>)
// CHECK-NOT:     tensor.extract
func.func @loop_of_the_host_carries_a_tensor(%start: tensor<f32>, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %start[] : tensor<f32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%value = %first) -> f32 {
    shoal.invoke "tick"()
    %next = math.sin %value : f32
    scf.yield %next : f32
  }
  %y = tensor.splat %last : !v
  return %y : !v
}

// CHECK-LABEL: func.func @host_reads_a_condition
// CHECK-NEXT:    %[[TAKEN:.+]] = tensor.extract %arg0[]
// CHECK-NEXT:    scf.if %[[TAKEN]]
func.func @host_reads_a_condition(%flag: tensor<i1>, %x: !v) -> !v {
  %taken = tensor.extract %flag[] : tensor<i1>
  %y = scf.if %taken -> !v {
    %sum = shoal.all_reduce add %x : !v
    scf.yield %sum : !v
  } else {
    scf.yield %x : !v
  }
  return %y : !v
}

// CHECK-LABEL: func.func @scalars_of_the_host_stay_there
// CHECK-NEXT:    math.sqrt %arg0 : f32
func.func @scalars_of_the_host_stay_there(%x: f32) -> !v {
  %root = math.sqrt %x : f32
  %y = tensor.splat %root : !v
  return %y : !v
}
