// The passes that join the others into stages, and choose between trials.

#ifndef SHOAL_COMPILER_PASSES_TD
#define SHOAL_COMPILER_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar Shoal_CompileOptions = Option<"given", "options", "::mlir::shoal::CompileOptions", "",
                                     "The options of shoal-compile, without their dashes">;
defvar Shoal_StageName = Option<"stage", "stage", "std::string", "\"prepare\"", "The stage">;

def BeginStagePass : Pass<"shoal-begin-stage", "::mlir::ModuleOp"> {
  let summary = "Checks that it is a stage's turn, and records the options";
  let description = [{
    The module's `shoal.stage` must name the stage before this one. The options
    join those in `shoal.lowered_with`. It is an error if one that is recorded
    there would change the stage's passes, and has not been given again.
  }];
  let options = [Shoal_StageName, Shoal_CompileOptions];
  let dependentDialects = ["::mlir::shoal::ShoalDialect", "::mlir::nccl::NcclDialect"];
}

def EndStagePass : Pass<"shoal-end-stage", "::mlir::ModuleOp"> {
  let summary = "Sets `shoal.stage`, and can write the module to a file";
  let options = [Shoal_StageName,
                 Option<"dumpDir", "dump-dir", "std::string", "", "The folder for the file">];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
}

def SearchPass : Pass<"shoal-search", "::mlir::ModuleOp"> {
  let summary = "Fills in `shoal.plan` by trying the remaining stages";
  let description = [{
    Takes a module at any stage before `plan`, with the options that it records.
    Entries that its plan has already are kept. The stages then make of the
    module what the winning trial did.
  }];
  let options = [Option<"apply", "apply", "bool", "false",
                        "Keep the result of the winning trial, and not only its plan">,
                 Shoal_CompileOptions];
}

def ReportPass : Pass<"shoal-report", "::mlir::ModuleOp"> {
  let summary = "Checks the memory limit, and writes the report, the trace and the page";
  let description = [{
    Needs a module whose pool is planned. It ends `--shoal-lower`, whose output
    may run on any target that can make its calls, so of the recorded options it
    leaves only those that change results.
  }];
  let options = [Option<"report", "report", "std::string", "", "Where to write the report">,
                 Option<"forEmit", "for-emit", "bool", "false",
                        "Leave all the options, and add `shoal.manifest`">,
                 Shoal_CompileOptions];
  let dependentDialects = ["::mlir::shoal::ShoalDialect", "::mlir::nccl::NcclDialect"];
}

#endif // SHOAL_COMPILER_PASSES_TD
