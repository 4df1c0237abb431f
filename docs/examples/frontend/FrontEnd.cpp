/// \file
/// A front end for a language of three words. Four replicas stand in a square,
/// each with one number, and each word on the command line is a step that must
/// help to make them agree: `front-end square rows columns`.

#include "shoal/Compiler/Compile.h"
#include "shoal/Compiler/Registration.h"
#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Session.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::shoal;
namespace runtime = ::shoal::runtime;

constexpr int side = 2, replicas = side * side;

static Value buildWord(ImplicitLocOpBuilder &builder, StringRef word, Value x) {
  if (word == "square")
    return arith::MulIOp::create(builder, x, x);
  if (word != "rows" && word != "columns") {
    builder.emitError() << "expected square, rows or columns, but got " << word;
    return nullptr;
  }
  auto group = GroupAttr::get(builder.getContext(), GroupForm::Strided,
                              /*stride=*/word == "rows" ? 1 : side, side, {});
  return AllReduceOp::create(builder, Kind::Add, x, group);
}

static OwningOpRef<ModuleOp> build(MLIRContext *context,
                                   ArrayRef<char *> words) {
  // Shoal's errors point at the locations that a front end gives its ops.
  auto at = [&](size_t word) {
    return FileLineColLoc::get(context, "words", 1, word);
  };
  OwningOpRef<ModuleOp> module = ModuleOp::create(at(0));
  auto builder = ImplicitLocOpBuilder::atBlockEnd(at(0), module->getBody());
  auto type = RankedTensorType::get({}, builder.getI32Type());
  auto main = func::FuncOp::create(builder, "main",
                                   builder.getFunctionType(type, type));
  main.setResultAttr(0, sharedAttrName, GroupAttr::all(context));
  builder.setInsertionPointToStart(main.addEntryBlock());
  Value x = main.getArgument(0);
  for (auto [index, word] : llvm::enumerate(words)) {
    builder.setLoc(at(index + 1));
    x = buildWord(builder, word, x);
    if (!x)
      return nullptr;
  }
  func::ReturnOp::create(builder, x);
  return module;
}

/// Gives replica i the number i + 1, and returns what replica 0 ends with.
static int32_t run(const runtime::Image &image) {
  const runtime::Signature &signature = image.manifest.signature;
  const runtime::Tensor &in = signature.arguments[0],
                        &out = signature.results[0];
  runtime::LoadedCode code(image);
  runtime::Session session(image.manifest, code.get());

  std::vector<runtime::Buffer> buffers[replicas];
  std::vector<void *> addresses[replicas];
  for (int replica = 0; replica < replicas; ++replica) {
    for (int64_t bytes : signature.bufferBytes) {
      buffers[replica].emplace_back(bytes, session.places()[replica]);
      addresses[replica].push_back(buffers[replica].back().data());
    }
    int32_t number = replica + 1;
    buffers[replica][in.buffer].upload(in.offset, &number, sizeof number);
  }
  runtime::Job job;
  job.buffers = addresses;
  session.run(job);

  int32_t result = 0;
  buffers[0][out.buffer].download(out.offset, &result, sizeof result);
  return result;
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadDialect<ShoalDialect, func::FuncDialect>();
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler printer(sources, &context);

  OwningOpRef<ModuleOp> module = build(&context, {argv + 1, argv + argc});
  if (!module)
    return 1;
  CompileOptions options;
  options.replicas = replicas;
  std::optional<runtime::Image> image = compile(*module, options);
  if (!image)
    return 1;
  try {
    llvm::outs() << run(*image) << "\n";
  } catch (const runtime::Error &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
  }
}
