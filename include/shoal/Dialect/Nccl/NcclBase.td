// The `nccl` dialect, with its attributes, type and interface.

#ifndef SHOAL_DIALECT_NCCL_NCCLBASE_TD
#define SHOAL_DIALECT_NCCL_NCCLBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Nccl_Dialect : Dialect {
  let name = "nccl";
  let cppNamespace = "::mlir::nccl";
  let summary = "NCCL's calls, on buffers";
  let description = [{
    Every back end executes these ops. They are NCCL's own calls with NCCL's own
    limits: flat buffers of i8, i32, i64, f16, bf16, f32 or f64, and the kinds
    `sum`, `prod`, `max`, `min`, `avg`, `umax` and `umin`. Float `max` and `min`
    drop NaN. As in NCCL, `count` is the number of elements in one rank's block.
    A module lifts some of these limits with its `nccl.extensions` attribute.

    A call blocks, unless it is `async` and returns a request. Until that request
    is waited for, nothing else may write the call's send buffer or touch its
    receive buffer.
  }];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Nccl_Kind : I32EnumAttr<"Kind", "how the ranks' values are combined", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Prod", 1, "prod">,
    I32EnumAttrCase<"Max", 2, "max">,
    I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"Avg", 4, "avg">,
    I32EnumAttrCase<"UMax", 5, "umax">,
    I32EnumAttrCase<"UMin", 6, "umin">,
    I32EnumAttrCase<"And", 7, "and">,
    I32EnumAttrCase<"Or", 8, "or">,
    I32EnumAttrCase<"SquareSum", 9, "square_sum">,
    I32EnumAttrCase<"Maximum", 10, "maximum">,
    I32EnumAttrCase<"Minimum", 11, "minimum">]> {
  let cppNamespace = "::mlir::nccl";
}

def Nccl_Extensions : I32BitEnum<"Extensions", "what a transport does beyond NCCL", [
    I32BitEnumCaseNone<"None", "none">,
    I32BitEnumCaseBit<"Int16", 0, "int16">,
    I32BitEnumCaseBit<"Bitwise", 1, "bitwise">,
    I32BitEnumCaseBit<"SquareSum", 2, "square_sum">,
    I32BitEnumCaseBit<"KeepNan", 3, "keep_nan">,
    I32BitEnumCaseBit<"Cuts", 4, "cuts">,
    I32BitEnumCaseBit<"RankOrder", 5, "rank_order">]> {
  let cppNamespace = "::mlir::nccl";
  let separator = ", ";
}

def Nccl_ExtensionsAttr : EnumAttr<Nccl_Dialect, Nccl_Extensions, "extensions"> {
  let assemblyFormat = "`<` $value `>`";
  let description = [{
    A module's `nccl.extensions` attribute lists what its calls may ask of the
    transport that NCCL itself does not offer.

    | Extension | Meaning |
    |---|---|
    | `int16` | Buffers may hold i16. |
    | `bitwise` | The kinds `and` and `or`. |
    | `square_sum` | The kind `square_sum`. |
    | `keep_nan` | The kinds `maximum` and `minimum`, which return NaN if any rank holds one. |
    | `cuts` | A buffer with a block for each rank may be 3-D. Its blocks are then the pieces that `shoal.slice` cuts along the middle dimension, padding included, and the call covers `count` elements of each, from `offset` on. |
    | `rank_order` | A reduction is the left fold in rank order, in f32 for f16 and bf16, and `avg` divides that sum. |
  }];
}

def Nccl_Request : TypeDef<Nccl_Dialect, "Request"> {
  let mnemonic = "request";
  let summary = "A call or group that has been started";
  let description = "Its one use is an `nccl.wait` in the same block.";
}

// A method that returns `value` if the op has it, and else `fallback`.
class Nccl_IfPresent<string description, string type, string name, string value,
                     string fallback = "{}">
    : InterfaceMethod<description, type, name, (ins), [{}],
          "if constexpr (requires { " # value # "; }) return " # value # "; else return "
          # fallback # ";">;

def Nccl_Call : OpInterface<"Call"> {
  let cppNamespace = "::mlir::nccl";
  let description = "One of NCCL's communication calls.";
  let methods = [
    InterfaceMethod<"The communicator's name.", "::mlir::FlatSymbolRefAttr",
                    "getCommunicatorAttr">,
    InterfaceMethod<"The elements of one block.", "int64_t", "getCount">,
    InterfaceMethod<"Replaces the count.", "void", "setCount", (ins "int64_t":$count)>,
    InterfaceMethod<"The request, or null if the call is not `async`.",
                    "::mlir::Value", "getRequest">,
    Nccl_IfPresent<"The buffer that is read, or null.", "::mlir::OpOperand *",
                   "findSend", "&$_op.getSendMutable()">,
    Nccl_IfPresent<"The buffer that is written, or null.", "::mlir::OpOperand *",
                   "findRecv", "&$_op.getRecvMutable()">,
    Nccl_IfPresent<"The root or the other end, or null.", "::mlir::Value",
                   "findPeer", "$_op.getPeer()">,
    Nccl_IfPresent<"The first element of each block of a 3-D buffer, or null for 0.",
                   "::mlir::Value", "findOffset", "$_op.getOffset()">,
    Nccl_IfPresent<"The kind, if the call reduces.", "std::optional<::mlir::nccl::Kind>",
                   "findKind", "$_op.getKind()">,
    InterfaceMethod<"Whether this buffer has a block for each rank, not just one.",
                    "bool", "hasBlocks", (ins "::mlir::OpOperand &":$buffer)>,
  ];
  let extraClassDeclaration = [{
    /// The send buffer and the receive buffer, as far as the call has them.
    SmallVector<OpOperand *, 2> getBuffers();
    Type getElementType();
    /// Whether either buffer has a block for each rank.
    bool movesBlocks();
  }];
}

#endif // SHOAL_DIALECT_NCCL_NCCLBASE_TD
