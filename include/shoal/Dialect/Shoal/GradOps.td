// The ops that ask for gradients, and those that steer them.

#ifndef SHOAL_DIALECT_SHOAL_GRADOPS_TD
#define SHOAL_DIALECT_SHOAL_GRADOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "shoal/Dialect/Shoal/ShoalBase.td"

class Shoal_CallingOp<string mnemonic, list<Trait> traits = []>
    : Op<Shoal_Dialect, mnemonic, traits # [DeclareOpInterfaceMethods<SymbolUserOpInterface>]>;

def Shoal_GradOp : Shoal_CallingOp<"grad"> {
  let summary = "Calls a function, and differentiates its first result";
  let description = [{
    The results are the callee's, and then the derivative of its first result
    for each argument in `wrt`. An argument that the callee annotates with
    `shoal.shared = G` is one logical value per group, and its operand must be
    provably so; an unannotated one is a separate value on each replica. Read that
    way, the first result must be a scalar that is provably equal on all
    replicas. The backward collectives follow from this.

    ```mlir
    %l, %dw = shoal.grad @loss(%w, %x) wrt [0]
        : (tensor<5xf32>, tensor<3x5xf32>) -> (tensor<f32>, tensor<5xf32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs,
                       DenseI64ArrayAttr:$wrt);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $callee `(` $inputs `)` `wrt` $wrt attr-dict `:` functional-type($inputs, $results)
  }];
}

def Shoal_RecomputeOp : Shoal_CallingOp<"recompute"> {
  let summary = "Calls a function whose activations are not kept";
  let description = [{
    The backward pass keeps only the operands, and runs the callee again once
    the results' cotangents are ready. Outside `shoal.grad` this is a call.

    ```mlir
    %y = shoal.recompute @layer(%w, %x) : (tensor<5x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)";
}

def Shoal_CustomGradOp : Shoal_CallingOp<"custom_grad", [Pure, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results match values", "values", "results", "$_self">]> {
  let summary = "Gives values a backward function of the user's";
  let description = [{
    The results are the values, which were computed from those after `of`. In
    the backward pass the callee stands in for that computation: it takes the
    `saved` operands and a cotangent for each result, and returns a cotangent
    for each operand after `of`.

    ```mlir
    %z = shoal.custom_grad %y : tensor<3xf32> of(%x : tensor<3xf32>)
        by @backward(%y : tensor<3xf32>)
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values, Variadic<AnyType>:$inputs,
                       FlatSymbolRefAttr:$callee, Variadic<AnyType>:$saved);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $values `:` type($values) `of` `(` ($inputs^ `:` type($inputs))? `)`
    `by` $callee `(` ($saved^ `:` type($saved))? `)` attr-dict
  }];
}

def Shoal_StopGradientOp
    : Op<Shoal_Dialect, "stop_gradient", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Makes a value a constant for `shoal.grad`";
  let description = [{
    The result is the operand, a tensor or a scalar, and its derivative is zero.

    ```mlir
    %fixed = shoal.stop_gradient %x : tensor<3xf32>
    ```
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

#endif // SHOAL_DIALECT_SHOAL_GRADOPS_TD
