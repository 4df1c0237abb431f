// The ops of the `nccl` dialect.

#ifndef SHOAL_DIALECT_NCCL_NCCLOPS_TD
#define SHOAL_DIALECT_NCCL_NCCLOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "shoal/Dialect/Nccl/NcclBase.td"
include "shoal/Dialect/Shoal/ShoalBase.td"

class Nccl_Op<string mnemonic, list<Trait> traits> : Op<Nccl_Dialect, mnemonic, traits>;

def Nccl_CommunicatorOp : Nccl_Op<"communicator", [Symbol, HasParent<"ModuleOp">]> {
  let summary = "One communicator for each group of a split";
  let description = [{
    A call that names it runs on the communicator of the caller's own group. The
    runtime makes it once, before the first step.

    ```mlir
    nccl.communicator @pairs over <consecutive 2>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Shoal_GroupAttr:$group);
  let assemblyFormat = "$sym_name `over` $group attr-dict";
  let hasVerifier = 1;
}

// Calls match by their place in each rank's order, so each has an effect on it.
def Nccl_Order : Resource<"::mlir::nccl::OrderResource">;

defvar Nccl_Send = Arg<AnyStaticShapeMemRef, "what is read", [MemRead]>;
defvar Nccl_Recv = Arg<AnyStaticShapeMemRef, "what is written", [MemWrite]>;

// `blocks` is a C++ condition on `buffer`: whether it has a block for each rank.
class Nccl_CallOp<string mnemonic, dag own, string format, string types, string blocks = "false">
    : Nccl_Op<mnemonic, [Nccl_Call, MemoryEffects<[MemWrite<Nccl_Order>]>,
                         DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = !con(own, (ins Shoal_Count:$count, FlatSymbolRefAttr:$communicator));
  let results = (outs Optional<Nccl_Request>:$request);
  let assemblyFormat = "`` custom<Async>(type($request)) " # format
      # " `count` $count `on` $communicator attr-dict `:` " # types;
  let hasVerifier = 1;
  let extraClassDeclaration =
      "bool hasBlocks([[maybe_unused]] OpOperand &buffer) { return " # blocks # "; }";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() { return verifyCall(*this); }
    LogicalResult $cppClass::verifySymbolUses(SymbolTableCollection &symbols) {
      return verifyAgainstCommunicator(*this, symbols);
    }
  }];
}

defvar Nccl_BothTypes = "type($send) `,` type($recv)";

def Nccl_AllReduceOp : Nccl_CallOp<"all_reduce",
    (ins Nccl_Kind:$kind, Nccl_Send:$send, Nccl_Recv:$recv),
    "$kind $send `into` $recv", Nccl_BothTypes> {
  let summary = "`ncclAllReduce`";
  let description = [{
    Both buffers hold `count` elements, and may be the same.

    ```mlir
    nccl.all_reduce sum %x into %y count 8 on @pairs : memref<8xf32>, memref<8xf32>
    ```
  }];
}

def Nccl_ReduceOp : Nccl_CallOp<"reduce",
    (ins Nccl_Kind:$kind, Nccl_Send:$send, Nccl_Recv:$recv, Index:$peer),
    "$kind $send `into` $recv `root` $peer", Nccl_BothTypes> {
  let summary = "`ncclReduce`";
  let description = [{
    Both buffers hold `count` elements, and may be the same. Only the root's
    receive buffer is written.
  }];
}

def Nccl_BroadcastOp : Nccl_CallOp<"broadcast",
    (ins Nccl_Send:$send, Nccl_Recv:$recv, Index:$peer),
    "$send `into` $recv `root` $peer", Nccl_BothTypes> {
  let summary = "`ncclBroadcast`";
  let description = [{
    Both buffers hold `count` elements, and may be the same. Only the root's
    send buffer is read.
  }];
}

def Nccl_ReduceScatterOp : Nccl_CallOp<"reduce_scatter",
    (ins Nccl_Kind:$kind, Nccl_Send:$send, Nccl_Recv:$recv, Optional<Index>:$offset),
    "$kind $send `into` $recv (`offset` $offset^)?", Nccl_BothTypes,
    "&buffer == &getSendMutable()"> {
  let summary = "`ncclReduceScatter`";
  let description = [{
    The send buffer holds a block for each rank, and rank i gets the reduction
    of the blocks i. The receive buffer may be this rank's own block.
  }];
}

def Nccl_AllGatherOp : Nccl_CallOp<"all_gather",
    (ins Nccl_Send:$send, Nccl_Recv:$recv, Optional<Index>:$offset),
    "$send `into` $recv (`offset` $offset^)?", Nccl_BothTypes,
    "&buffer == &getRecvMutable()"> {
  let summary = "`ncclAllGather`";
  let description = [{
    The receive buffer holds a block for each rank, and block i gets the send
    buffer of rank i. The send buffer may be this rank's own block.
  }];
}

def Nccl_AllToAllOp : Nccl_CallOp<"all_to_all",
    (ins Nccl_Send:$send, Nccl_Recv:$recv, Optional<Index>:$offset),
    "$send `into` $recv (`offset` $offset^)?", Nccl_BothTypes, "true"> {
  let summary = "`ncclAlltoAll`";
  let description = [{
    Both buffers hold a block for each rank, and block j of rank i becomes block
    i of rank j. The buffers never overlap.
  }];
}

def Nccl_SendOp : Nccl_CallOp<"send", (ins Nccl_Send:$send, Index:$peer),
    "$send `to` $peer", "type($send)"> {
  let summary = "`ncclSend`";
  let description = [{
    Pairs with the peer's next `nccl.recv` from this rank. Nothing is buffered,
    so transfers that depend on each other must share an `nccl.group`.
  }];
}

def Nccl_RecvOp : Nccl_CallOp<"recv", (ins Nccl_Recv:$recv, Index:$peer),
    "$recv `from` $peer", "type($recv)"> {
  let summary = "`ncclRecv`";
  let description = "Pairs with the peer's next `nccl.send` to this rank.";
}

def Nccl_GroupOp : Nccl_Op<"group", [SingleBlock, NoTerminator, NoRegionArguments,
                                     RecursiveMemoryEffects]> {
  let summary = "`ncclGroupStart` and `ncclGroupEnd`";
  let description = [{
    Launches its calls together, in no particular order, so none may touch what
    another writes. Beside calls, which are not `async` themselves, it may hold
    `scf.if` and ops without effects.

    ```mlir
    %request = nccl.group async {
      nccl.send %x to %next count 8 on @ring : memref<8xf32>
      nccl.recv %y from %previous count 8 on @ring : memref<8xf32>
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$region);
  let results = (outs Optional<Nccl_Request>:$request);
  let assemblyFormat = "`` custom<Async>(type($request)) $region attr-dict";
  let hasRegionVerifier = 1;
}

def Nccl_WaitOp : Nccl_Op<"wait", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Takes a request's buffers back";
  let description = [{
    It has the effects of the calls that it waits for, so no pass moves an access
    to their buffers across it.

    ```mlir
    nccl.wait %request
    ```
  }];
  let arguments = (ins Nccl_Request:$request);
  let assemblyFormat = "$request attr-dict";
}

#endif // SHOAL_DIALECT_NCCL_NCCLOPS_TD
