#include "Codegen.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Passes/PassBuilder.h"

namespace mlir::shoal {

void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

FailureOr<std::string> generate(llvm::Module &module,
                                llvm::TargetMachine &machine,
                                llvm::CodeGenFileType type, Location loc) {
  SmallString<0> file;
  llvm::raw_svector_ostream stream(file);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    return emitError(loc) << "this LLVM cannot write code for "
                          << machine.getTargetTriple().str();
  passes.run(module);
  return std::string(file);
}

} // namespace mlir::shoal
