// The passes that check a program, legalize its collectives and lay out its
// buffers, in the order in which `--shoal-lower` runs them.

#ifndef SHOAL_TRANSFORMS_PASSES_TD
#define SHOAL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"
include "shoal/Transforms/ComputePasses.td"

def ConfigurePass : Pass<"shoal-configure", "::mlir::ModuleOp"> {
  let summary = "Records the replica count and the transport's extensions";
  let description = [{
    Sets `shoal.replicas` and `nccl.extensions`, which later passes read, and
    checks every group and shape against the count. A count that the module
    already has must agree, and extensions that it already has must be offered.
  }];
  let options = [
    Option<"replicas", "replicas", "int64_t", "0", "The count, or 0 for the module's own">,
    Option<"extensions", "extensions", "std::string", "\"none\"",
           "What the transport does beyond NCCL, separated by commas">,
  ];
  let dependentDialects = ["::mlir::nccl::NcclDialect"];
}

def InlinePass : Pass<"shoal-inline", "::mlir::ModuleOp"> {
  let summary = "Leaves only the entry function, with every call inlined";
  let description = [{
    A call of a function with no body becomes `shoal.invoke`. Recursion, and a
    program past the limits on nesting and size, are errors. Inlined ops remember
    their call sites. The callees of the gradient ops stay, for `shoal-grad`.
  }];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
  let options = [Option<"entry", "entry", "std::string", "\"main\"", "The entry function">];
}

def CheckPass : Pass<"shoal-check", "::mlir::func::FuncOp"> {
  let summary = "Rejects ops and types that have no lowering";
  let description = [{
    Needs an inlined function, and changes nothing. Later passes rely on static
    shapes, known element types and structured control flow.
  }];
}

def CompleteSignaturePass : Pass<"shoal-complete-signature", "::mlir::func::FuncOp"> {
  let summary = "Makes every argument and result a tensor with its own layout";
  let description = [{
    A scalar becomes a 0-D tensor, and the result that is some state's next value
    takes that state's layout. A result that serves two arguments, or declares
    another layout than its state, is an error. The padding of split state is
    set to zero at the end of each step.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

defvar Shoal_TensorDialects = [
  "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect",
  "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

def LowerLocalOpsPass : Pass<"shoal-lower-local-ops", "::mlir::func::FuncOp"> {
  let summary = "Turns what sends nothing into upstream ops";
  let description = [{
    That is `shoal.slice`, `shoal.vary`, and collectives on empty tensors or in
    groups of one. A group of one with a root that is known only at run time
    keeps its call, which checks the root. Needs `shoal.replicas`.
  }];
  let dependentDialects = Shoal_TensorDialects;
}

def LegalizeKindsPass : Pass<"shoal-legalize-kinds", "::mlir::func::FuncOp"> {
  let summary = "Supplies the reductions that the transport lacks";
  let description = [{
    | Missing extension | What takes its place |
    |---|---|
    | `square_sum` | Square, then `add`. |
    | `keep_nan` | Integer `min` or `max` of keys that order as the floats do, with NaN at the winning end. |
    | `int16` | Widen to i32 and truncate the result. |
    | `rank_order`, for `mean` | `add`, and a division in the kernel after it. f16 is summed in f32: widened first, or folded as below if that is predicted to be faster. |
    | `bitwise`, or `rank_order` with `deterministic` | `all_to_all`, a local fold in rank order, and `all_gather`. Groups that differ in size fold one `broadcast` after another. |

    Needs `shoal.replicas`, and no collectives on empty tensors.
  }];
  let options = [Option<"deterministic", "deterministic", "bool", "false",
                        "Fold floats in rank order">];
  let dependentDialects = Shoal_TensorDialects;
}

def LegalizeLayoutsPass : Pass<"shoal-legalize-layouts", "::mlir::func::FuncOp"> {
  let summary = "Supplies padding and inner dimensions, if the transport lacks them";
  let description = [{
    Without the `cuts` extension, the pieces of `reduce_scatter`, `all_gather` and
    `all_to_all` must be whole and lie one after another. Other pieces are padded
    and transposed into that form before the call, or out of it afterwards.
    Needs `shoal.replicas`, and no collectives on empty tensors.
  }];
  let dependentDialects = Shoal_TensorDialects;
}

defvar Shoal_BufferDialects = [
  "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
  "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];

def NestPiecesPass : Pass<"shoal-nest-pieces", "::mlir::func::FuncOp"> {
  let summary = "Runs all-gather and reduce-scatter in place";
  let description = [{
    A short-lived piece that an all-gather ends or a reduce-scatter begins becomes
    this rank's block of the call's larger buffer, unless keeping that buffer for
    the piece's life would need more memory than it saves during the call.
  }];
  let dependentDialects = Shoal_BufferDialects;
}

def ChunkCallsPass : Pass<"shoal-chunk-calls", "::mlir::func::FuncOp"> {
  let summary = "Cuts large calls into loops over chunks";
  let description = [{
    Needs blocking `nccl` calls. A chunk of a buffer with a block for each rank
    is a part of every block: with the `cuts` extension the call takes an offset,
    and otherwise the parts are copied through a staging buffer.
  }];
  let options = [Option<"chunkBytes", "chunk-bytes", "int64_t", "1 << 20",
                        "The limit on a call's larger buffer">];
  let dependentDialects = Shoal_BufferDialects;
}

def PlanPoolPass : Pass<"shoal-plan-pool", "::mlir::ModuleOp"> {
  let summary = "Gives every temporary an offset in one pool";
  let description = [{
    Each function gains a last argument, marked `shoal.pool`, and its
    `memref.alloc`s become `memref.view`s of that, at multiples of 256 bytes.
    The function's `shoal.pool_bytes` is the pool's size, and
    `shoal.pool_lower_bound_bytes` the most aligned bytes that are live at once.

    A buffer lives from the first to the last use of any alias, until every call
    that uses it has been waited for, and through any loop that uses it without
    allocating it. It is an error if a buffer has a dynamic shape or is carried
    out of the trip that allocates it, or if a function that allocates is called.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::shoal::ShoalDialect"];
}

def VerifyBuffersPass : Pass<"shoal-verify-buffers", "::mlir::func::FuncOp"> {
  let summary = "Rejects accesses that NCCL leaves undefined";
  let description = [{
    Works on byte ranges, so on pool offsets too. It rejects an access that
    conflicts with a call in flight, calls of one group that conflict, buffers of
    one call that overlap other than in NCCL's in-place form, and a write to an
    argument that is not returned.
    A view at a run-time offset counts as all of the buffer that it is a view of.
  }];
}

#endif // SHOAL_TRANSFORMS_PASSES_TD
