// The ops that keep tensors in sharded chunks.

#ifndef SHOAL_DIALECT_SHOAL_CHUNKOPS_TD
#define SHOAL_DIALECT_SHOAL_CHUNKOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "shoal/Dialect/Shoal/ShoalBase.td"

defvar Shoal_ChunkType = TypeAttrOf<Shoal_Tensor>;
defvar Shoal_UsesSymbols = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

def Shoal_BlocksOp : Op<Shoal_Dialect, "blocks", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares the blocks that gathered chunks share";
  let description = [{
    At most this many of the chunks that are `in` the blocks are gathered at
    once. None has more bytes than the type given here.

    ```mlir
    shoal.blocks @cache 2 x tensor<256xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Shoal_Count:$count, Shoal_ChunkType:$type);
  let assemblyFormat = "$sym_name $count `x` $type attr-dict";
  let hasVerifier = 1;
}

def Shoal_ChunkOp
    : Op<Shoal_Dialect, "chunk", [Symbol, HasParent<"::mlir::ModuleOp">, Shoal_UsesSymbols]> {
  let summary = "Declares how tensors lie in one flat chunk";
  let description = [{
    The tensors lie back to back, and zeros fill the rest. The group's size k
    divides the chunk's length n, and rank r has the shard from r * n / k on. A
    chunk that is not `in` shared blocks owns a private one.

    ```mlir
    shoal.chunk @c0 in @cache : tensor<256xf32> holds [tensor<3x64xf32>, tensor<2x32xf32>]
    shoal.chunk @tied over <consecutive 2> : tensor<68xf32> holds [tensor<2x33xf32>]
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<FlatSymbolRefAttr>:$blocks,
                       Shoal_Over:$group, Shoal_ChunkType:$type, TypeArrayAttr:$tensors);
  let assemblyFormat = [{
    $sym_name (`in` $blocks^)? (`over` $group^)? attr-dict `:` $type `holds` $tensors
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    SmallVector<RankedTensorType> getTensorTypes();
    /// Null while the group's size depends on an unknown replica count.
    RankedTensorType getShardType();
  }];
}

// These ops declare no effects, so no pass moves, merges or removes one.
class Shoal_ChunkUseOp<string mnemonic, list<Trait> traits = []>
    : Op<Shoal_Dialect, "chunk_" # mnemonic, traits # [Shoal_UsesSymbols]>;

def Shoal_ChunkPackOp : Shoal_ChunkUseOp<"pack", [Pure]> {
  let summary = "Gives each member its shard of its own tensors";
  let description = [{
    Nothing is sent, and the chunk's state does not change.

    ```mlir
    %shard = shoal.chunk_pack @c0(%a, %b) : (tensor<3x64xf32>, tensor<2x32xf32>) -> tensor<128xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk, Variadic<Shoal_Tensor>:$tensors);
  let results = (outs Shoal_Tensor:$shard);
  let assemblyFormat = "$chunk `(` $tensors `)` attr-dict `:` functional-type($tensors, $shard)";
}

def Shoal_ChunkAccessOp : Shoal_ChunkUseOp<"access"> {
  let summary = "Gathers a chunk from its shards into a block";
  let description = [{
    A block must be free. If the chunk is gathered from this shard already,
    nothing happens. Work that does not read the chunk can overlap the gather.

    ```mlir
    shoal.chunk_access @c0 from %shard : tensor<128xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk, Shoal_Tensor:$shard);
  let assemblyFormat = "$chunk `from` $shard attr-dict `:` type($shard)";
}

def Shoal_ChunkReadOp : Shoal_ChunkUseOp<"read"> {
  let summary = "Gives a view of one tensor in a gathered chunk";
  let description = [{
    The tensor moves to `compute`. The view may be used until the chunk is
    released or reduced.

    ```mlir
    %b = shoal.chunk_read @c0[1] : tensor<2x32xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk, Shoal_Count:$position);
  let results = (outs Shoal_Tensor:$tensor);
  let assemblyFormat = "$chunk `[` $position `]` attr-dict `:` type($tensor)";
}

def Shoal_ChunkMoveOp : Shoal_ChunkUseOp<"move"> {
  let summary = "Moves one tensor of a chunk to another state";
  let description = [{
    Tensors start in `hold`. A move to the same state does nothing, and the
    legal ones are:

    | From | To |
    |---|---|
    | `free` | `hold`, `compute` |
    | `hold` | `free`, `compute` |
    | `compute` | `hold`, `hold_after_backward` |
    | `hold_after_backward` | `compute`, `ready_for_reduce` |
    | `ready_for_reduce` | `hold` |

    A tensor that becomes ready without a `shoal.chunk_write` is reduced as it is.

    ```mlir
    shoal.chunk_move @c0[1] to hold
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk, Shoal_Count:$position, StrAttr:$state);
  let assemblyFormat = "$chunk `[` $position `]` `to` custom<Keyword>($state) attr-dict";
}

def Shoal_ChunkWriteOp : Shoal_ChunkUseOp<"write"> {
  let summary = "Puts a tensor's gradient in its place";
  let description = [{
    This ends the tensor's backward work: it moves from `free`, `compute` or
    `hold_after_backward` on to `ready_for_reduce`. It needs no gathered chunk.

    ```mlir
    shoal.chunk_write @c0[1] = %gradient : tensor<2x32xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk, Shoal_Count:$position, Shoal_Tensor:$tensor);
  let assemblyFormat = "$chunk `[` $position `]` `=` $tensor attr-dict `:` type($tensor)";
}

def Shoal_ChunkReleaseOp : Shoal_ChunkUseOp<"release"> {
  let summary = "Gives a gathered chunk's shared block back";
  let description = [{
    No tensor of the chunk may be in `compute`. Nothing is sent.

    ```mlir
    shoal.chunk_release @c0
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$chunk);
  let assemblyFormat = "$chunk attr-dict";
}

def Shoal_ChunkReduceOp : Shoal_ChunkUseOp<"reduce"> {
  let summary = "Gives each member its shard of the reduced gradients";
  let description = [{
    Every tensor must be in `ready_for_reduce`, and goes back to `hold`. The
    chunk is then no longer gathered, and a shared block is free again.

    ```mlir
    %mean = shoal.chunk_reduce mean @c0 : tensor<128xf32>
    ```
  }];
  let arguments = (ins Shoal_Kind:$kind, FlatSymbolRefAttr:$chunk);
  let results = (outs Shoal_Tensor:$shard);
  let assemblyFormat = "$kind $chunk attr-dict `:` type($shard)";
}

#endif // SHOAL_DIALECT_SHOAL_CHUNKOPS_TD
