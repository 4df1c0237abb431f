// The ops of the `shoal` dialect.

#ifndef SHOAL_DIALECT_SHOAL_SHOALOPS_TD
#define SHOAL_DIALECT_SHOAL_SHOALOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/ViewLikeInterface.td"
include "shoal/Dialect/Shoal/ShoalBase.td"

class Shoal_GroupedOp<string mnemonic, list<Trait> traits>
    : Op<Shoal_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
  let hasFolder = 1;
}

class Shoal_CollectiveOp<string mnemonic, list<Trait> traits>
    : Shoal_GroupedOp<mnemonic, traits # [MemoryEffects<[MemRead<Shoal_Peers>]>]> {
  let results = (outs Shoal_Tensor:$result);
}

def Shoal_AllReduceOp : Shoal_CollectiveOp<"all_reduce", [Shoal_Reduction, Shoal_SameType]> {
  let summary = "Gives every member the reduction over its group";
  let description = [{
    The reduction is elementwise, and all members get the same bits. Given
    `[1, 2]` and `[3, 4]`, both members get `[4, 6]`:

    ```mlir
    %sum = shoal.all_reduce add %x over <consecutive 2> : tensor<2xf32>
    ```
  }];
  let arguments = (ins Shoal_Kind:$kind, Shoal_Tensor:$input, Shoal_Over:$group);
  let assemblyFormat = "$kind $input (`over` $group^)? attr-dict `:` type($input)";
}

def Shoal_ReduceScatterOp : Shoal_CollectiveOp<"reduce_scatter", [Shoal_Reduction]> {
  let summary = "Gives each member its piece of the reduction";
  let description = [{
    The reduction is cut as `shoal.slice` cuts. Given `[1, 2, 3]` and
    `[4, 5, 6]`, rank 0 gets `[5, 7]` and rank 1 gets `[9, 0]`:

    ```mlir
    %piece = shoal.reduce_scatter add %x : tensor<3xf32> -> tensor<2xf32>
    ```
  }];
  let arguments = (ins Shoal_Kind:$kind, Shoal_Tensor:$input,
                       OptionalAttr<Shoal_Count>:$dim, Shoal_Over:$group);
  let assemblyFormat = [{
    $kind $input (`dim` $dim^)? (`over` $group^)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Shoal_SliceOp : Shoal_GroupedOp<"slice", [Shoal_Grouped, Pure]> {
  let summary = "Gives each member its piece of its own operand";
  let description = [{
    With `dim`, that dimension is cut into k pieces of ceil(size / k). Without
    it the operand is flattened and cut into 1-D pieces. What lies past the end
    reads zero. Nothing is sent. Of `[1, 2, 3]`, rank 1 of 2 keeps `[3, 0]`:

    ```mlir
    %piece = shoal.slice %x dim 0 : tensor<3xf32> -> tensor<2xf32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input, OptionalAttr<Shoal_Count>:$dim, Shoal_Over:$group);
  let results = (outs Shoal_Tensor:$result);
  let assemblyFormat = [{
    $input (`dim` $dim^)? (`over` $group^)? attr-dict `:` type($input) `->` type($result)
  }];
}

def Shoal_AllGatherOp : Shoal_CollectiveOp<"all_gather", [Shoal_Collective]> {
  let summary = "Gives every member all operands, in rank order";
  let description = [{
    The operands are joined along `dim`, or flattened and joined, in which case
    the result may have any shape. The result may drop trailing padding: it is
    any type that `shoal.slice` cuts into pieces of the operand's size. Given
    `[1, 2]` and `[3, 0]`, both members get `[1, 2, 3]`:

    ```mlir
    %whole = shoal.all_gather %x : tensor<2xf32> -> tensor<3xf32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input, OptionalAttr<Shoal_Count>:$dim, Shoal_Over:$group);
  let assemblyFormat = [{
    $input (`dim` $dim^)? (`over` $group^)? attr-dict `:` type($input) `->` type($result)
  }];
}

def Shoal_AllToAllOp : Shoal_CollectiveOp<"all_to_all", [Shoal_Collective]> {
  let summary = "Gives each member its piece of every operand";
  let description = [{
    Each operand is cut into k pieces along `split`, which k must divide. A
    member gets piece `rank` of each, joined in rank order along `concat`. Given
    `[[1], [2]]` and `[[3], [4]]`, rank 0 gets `[[1, 3]]` and rank 1 `[[2, 4]]`:

    ```mlir
    %mine = shoal.all_to_all %x split 0 concat 1 : tensor<2x1xf32> -> tensor<1x2xf32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input, Shoal_Count:$split, Shoal_Count:$concat,
                       Shoal_Over:$group);
  let assemblyFormat = [{
    $input `split` $split `concat` $concat (`over` $group^)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Shoal_BroadcastOp : Shoal_CollectiveOp<"broadcast", [Shoal_Collective, Shoal_SameType]> {
  let summary = "Gives every member the root's operand";
  let description = [{
    `root` is a rank, and must be the same on all members of a group. One that
    is out of range is an error, at compile time if it is known then.

    ```mlir
    %copy = shoal.broadcast %x root %i over <orthogonal 2> : tensor<3x5xf32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input, Index:$root, Shoal_Over:$group);
  let assemblyFormat = "$input `root` $root (`over` $group^)? attr-dict `:` type($input)";
}

def Shoal_ReduceOp : Shoal_CollectiveOp<"reduce", [Shoal_Reduction, Shoal_SameType]> {
  let summary = "Gives the root the reduction, and the others zeros";
  let description = [{
    `root` is as in `shoal.broadcast`.

    ```mlir
    %sum = shoal.reduce add %x root %i over <orthogonal 2> : tensor<3x5xf32>
    ```
  }];
  let arguments = (ins Shoal_Kind:$kind, Shoal_Tensor:$input, Index:$root, Shoal_Over:$group);
  let assemblyFormat = [{
    $kind $input `root` $root (`over` $group^)? attr-dict `:` type($input)
  }];
}

def Shoal_PermuteOp : Shoal_CollectiveOp<"permute", [Shoal_Collective, Shoal_SameType]> {
  let summary = "Moves operands between pairs of ranks";
  let description = [{
    For each pair `[from, to]`, rank `to` gets the operand of rank `from`. A rank
    that no pair names as `to` gets zeros. No rank is `from` twice or `to`
    twice. Given 5, 6 and 7, the members get 0, 5 and 6:

    ```mlir
    %shifted = shoal.permute %x pairs [[0, 1], [1, 2]] : tensor<f32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input,
                       TypedArrayAttrBase<I64ArrayAttr, "array of pairs of ranks">:$pairs,
                       Shoal_Over:$group);
  let assemblyFormat = "$input `pairs` $pairs (`over` $group^)? attr-dict `:` type($input)";
  let extraClassDeclaration = [{
    /// Each pair's `from` and `to`.
    SmallVector<std::pair<int64_t, int64_t>> getMoves();
  }];
}

def Shoal_RankOp : Shoal_GroupedOp<"rank", [Shoal_Grouped, Pure]> {
  let summary = "Gives each member its rank";
  let description = [{
    Over `<all>` that is the replica's id.

    ```mlir
    %rank = shoal.rank over <orthogonal 2>
    ```
  }];
  let arguments = (ins Shoal_Over:$group);
  let results = (outs Index:$result);
  let assemblyFormat = "(`over` $group^)? attr-dict";
}

def Shoal_VaryOp : Shoal_GroupedOp<"vary", [Shoal_Grouped, Pure, Shoal_SameType]> {
  let summary = "Declares a value to be no longer equal within a group";
  let description = [{
    The result is the operand, and nothing is sent. It stays in the program
    until the collectives are legalized.

    ```mlir
    %own = shoal.vary %x over <consecutive 2> : tensor<3x5xf32>
    ```
  }];
  let arguments = (ins Shoal_Tensor:$input, Shoal_Over:$group);
  let results = (outs Shoal_Tensor:$result);
  let assemblyFormat = "$input (`over` $group^)? attr-dict `:` type($input)";
}

def Shoal_AssumeSharedOp
    : Shoal_GroupedOp<"assume_shared", [Shoal_Grouped, NoMemoryEffect, Shoal_SameType]> {
  let summary = "Assumes that a value is equal within a group";
  let description = [{
    The result is the operand, a tensor or a scalar, and the compiler's checks
    take it to have the same bits on all members of a group. Nothing is sent,
    unless `--check-shared` asks for the claim to be tested as the program runs.

    ```mlir
    %same = shoal.assume_shared %x over <consecutive 2> : tensor<3x5xf32>
    ```
  }];
  let arguments = (ins AnyType:$input, Shoal_Over:$group);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input (`over` $group^)? attr-dict `:` type($input)";
}

// As an allocation it can go when unused, but two are never merged.
def Shoal_BarrierOp : Op<Shoal_Dialect, "barrier", [
    RangedTypesMatchWith<"results match operands", "inputs", "results", "$_self">]> {
  let summary = "Hides values from the optimizer until all are ready";
  let description = [{
    The results are the operands, and nothing is sent or waited for. Work on a
    result is never merged with the same work on the operand, nor moved ahead of
    the work that gives any operand.

    ```mlir
    %later:2 = shoal.barrier %x, %dy : tensor<3x5xf32>, tensor<3xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Res<Variadic<AnyType>, "", [MemAlloc]>:$results);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs)";
}

def Shoal_Buffer : Type<CPred<"::mlir::shoal::isBuffer($_self)">,
    "memref with a static shape, static strides and no offset", "::mlir::MemRefType">;

def Shoal_InvokeOp : Op<Shoal_Dialect, "invoke",
    [AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a C function of the user's";
  let description = [{
    This is what a call of a function with no body becomes. On tensors it has
    results; once lowered it has contiguous buffers, and writes those after
    `into`. Invocations keep their order, and none is removed or merged.

    ```mlir
    %y = shoal.invoke "attention"(%q, %k, %v : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    shoal.invoke "scale"(%x : memref<8xf32>) into %y : memref<8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$symbol, Variadic<AnyType>:$inputs, Variadic<Shoal_Buffer>:$outputs);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $symbol `(` ($inputs^ `:` type($inputs))? `)` (`into` $outputs^ `:` type($outputs))?
    attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
}

def Shoal_ViewOp : Op<Shoal_Dialect, "view", [Pure, ViewLikeOpInterface]> {
  let summary = "Sees part of a buffer as another type";
  let description = [{
    Lowered programs use this for every slice, reshape, chunk and change of
    element type. The result starts `offset` bytes after the first element of
    `source`, and must end within it. Unlike `memref.view` it takes any buffer
    and may have strides; unlike `memref.subview` it keeps the offset out of the
    type, so that every buffer is one pointer.

    ```mlir
    %column = shoal.view %matrix[%c4] : memref<3x5xf32> to memref<3xf32, strided<[5]>>
    ```
  }];
  let arguments = (ins Shoal_Buffer:$source, Index:$offset);
  let results = (outs Shoal_Buffer:$result);
  let assemblyFormat = "$source `[` $offset `]` attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    Value getViewSource() { return getSource(); }
  }];
}

#endif // SHOAL_DIALECT_SHOAL_SHOALOPS_TD
