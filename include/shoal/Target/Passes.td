// The passes from the lowered form to the LLVM dialect, in the order they run.

#ifndef SHOAL_TARGET_PASSES_TD
#define SHOAL_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

def CheckLoweredPass : Pass<"shoal-check-lowered", "::mlir::ModuleOp"> {
  let summary = "Rejects what code cannot be made of";
  let description = [{
    A lowered module may come from a file that was edited by hand. This checks
    that it has one function, over buffers and a pool, with only the ops and
    types that the passes below handle. They rely on it.
  }];
}

def FindMatmulsPass : Pass<"shoal-find-matmuls", "::mlir::ModuleOp"> {
  let summary = "Picks the contractions that the runtime multiplies";
  let description = [{
    Each becomes a `linalg.batch_matmul` on strided views with an `accumulate`
    attribute, inside an `scf.for` for each loop that does not fit. A zero fill
    of the output just before it is dropped for `accumulate = false`.
    Matrix-vector, outer and tiny products stay as they are.
  }];
  let options = [Option<"blasStrides", "blas-strides", "bool", "false",
                        "Take only matrices whose rows or columns are contiguous">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect", "::mlir::shoal::ShoalDialect"];
}

def OutlineCpuKernelsPass : Pass<"shoal-outline-cpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns every other linalg op into a call of a function of loops";
  let description = [{
    The functions take pointers and scalars, and lie in a nested module. Ops that
    are equal once their loops are ordered and merged share one.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def OutlineGpuKernelsPass : Pass<"shoal-outline-gpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns every other linalg op into launches of a function for one thread";
  let description = [{
    Takes the place of `shoal-outline-cpu-kernels`. A call has its kernel's number,
    grid and block as `launch`. A `memref.store` of the host becomes a kernel
    too, and a `memref.load` of anything but a constant is marked `read`.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
                           "::mlir::gpu::GPUDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect"];
}

def EmbedConstantsPass : Pass<"shoal-embed-constants", "::mlir::ModuleOp"> {
  let summary = "Turns each `memref.global` that is used into bytes of the image";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def CallRuntimePass : Pass<"shoal-call-runtime", "::mlir::ModuleOp"> {
  let summary = "Makes the function a `ShoalEntry`";
  let description = [{
    `nccl` ops and matmuls become calls through `ShoalFunctions`, and so does a
    poll in each loop that has neither. The function returns as soon as one
    fails, for which its `scf` ops become branches.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect"];
}

def ExpandMathPass : Pass<"shoal-expand-math", "::mlir::ModuleOp"> {
  let summary = "Rewrites scalar ops in terms of those that processors have";
  let description = [{
    Complex ops become real ones, floats narrower than f32 are computed in f32
    and rounded after each op, and the common f32 functions become polynomials.
    What is left of the `math` dialect is an LLVM intrinsic or is in libm.
  }];
  let options = [Option<"approximate", "approximate", "bool", "true",
                        "Use polynomials, which need a fused multiply-add">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def LowerBuffersPass : Pass<"shoal-lower-buffers", "::mlir::ModuleOp"> {
  let summary = "Replaces each buffer by one pointer";
  let description = [{
    Expects every buffer to be a view, or a pointer that was cast. Each use works
    out its own address, so no view is live across a long function.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect",
                           "::mlir::LLVM::LLVMDialect"];
}

def ConvertGpuToNvvmPass : Pass<"shoal-convert-gpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts the kernels' `gpu` ops, and their math that needs libdevice";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def ConvertScalarsToLlvmPass : Pass<"shoal-convert-scalars-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts what remains to the LLVM dialect and calls of libm";
  let dependentDialects = ["::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect"];
}

#endif // SHOAL_TARGET_PASSES_TD
