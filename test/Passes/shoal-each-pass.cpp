/// \file
/// `shoal-each-pass PATH...` runs each of Shoal's passes and pipelines, alone,
/// on each valid module in the .mlir files at or below the paths. A run must
/// leave valid IR, or fail with an error that has a file and a line. The others
/// are printed as flags for `shoal-opt`. With no paths, it lists the passes.

#include "shoal/Compiler/Registration.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstdio>
#include <filesystem>
#include <set>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;

namespace {

/// MLIR lists its registry only as the flags that its parser makes.
std::set<std::string> listRegistered() {
  static const PassPipelineCLParser flags("", "");
  std::set<std::string> names;
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (PassInfo::lookup(name) || PassPipelineInfo::lookup(name))
      names.insert(name.str());
  return names;
}

/// In `shoal-opt`, a pass crashes if it makes an op of a dialect that neither
/// it nor its input has loaded. Here earlier runs have loaded them all.
class DialectCheck {
public:
  explicit DialectCheck(const DialectRegistry &registry) {
    for (StringRef name : registry.getDialectNames()) {
      MLIRContext fresh(registry, MLIRContext::Threading::DISABLED);
      fresh.getOrLoadDialect(name);
      for (Dialect *dialect : fresh.getLoadedDialects())
        loadedWith[name].insert(dialect->getNamespace());
    }
  }

  /// The dialects that `shoal-opt` has loaded when it starts these passes.
  llvm::StringSet<> getLoaded(ModuleOp module, const PassManager &passes) {
    DialectRegistry declared;
    passes.getDependentDialects(declared);
    DenseSet<StringRef> named(llvm::from_range, declared.getDialectNames());
    module.walk([&](Operation *op) {
      named.insert(op->getName().getDialectNamespace());
      for (NamedAttribute attribute : op->getDiscardableAttrs())
        named.insert(attribute.getName().strref().split('.').first);
    });
    llvm::StringSet<> loaded;
    for (StringRef name : named)
      loaded.insert_range(loadedWith[name].keys());
    return loaded;
  }

private:
  llvm::StringMap<llvm::StringSet<>> loadedWith;
};

struct VerifyEach final : PassInstrumentation {
  explicit VerifyEach(bool &isValid) : isValid(isValid) {}
  void runAfterPass(Pass *, Operation *op) override {
    isValid = isValid && succeeded(verify(op));
  }
  bool &isValid;
};

/// What a child process shares with its parent, which reads it after a crash.
struct Progress {
  void start(const std::string &newRun, const std::string &newFlag) {
    std::snprintf(run.data(), run.size(), "%s", newRun.c_str());
    std::snprintf(flag.data(), flag.size(), "%s", newFlag.c_str());
  }
  std::array<char, 1024> run, flag;
  int runs, faults;
};

class Tester {
public:
  Tester(const DialectRegistry &registry, Progress &progress, int depth)
      : context(registry, MLIRContext::Threading::DISABLED), dialects(registry),
        progress(progress), depth(depth) {
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
        errors.emplace_back(diagnostic.getLocation(), diagnostic.str());
    });
  }

  /// Tests a file in a child process, and again without each flag that ends it.
  void test(const std::string &path, std::set<std::string> all) {
    flags = std::move(all);
    int status = 0;
    do {
      progress.start(path, "");
      if (fork() == 0) {
        testFile(path);
        llvm::errs() << llvm::join(faults, "");
        progress.faults += std::ssize(faults);
        std::_Exit(0);
      }
      if (wait(&status) > 0 && status == 0)
        return;
      ++progress.faults;
      llvm::errs() << progress.run.data() << ": "
                   << (WTERMSIG(status) == SIGALRM ? "hung" : "crashed")
                   << "\n";
    } while (flags.erase(progress.flag.data()));
  }

private:
  void testFile(const std::string &path) {
    auto file = llvm::ExitOnError()(
        llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
    size_t line = 1;
    for (StringRef text : llvm::split(file->getBuffer(), "// -----")) {
      std::string place = path + ":" + std::to_string(line);
      auto module = parseSourceString<ModuleOp>(
          std::string(line - 1, '\n') + text.str(), &context, path);
      line += text.count('\n');
      if (!module)
        continue;
      testModule(*module, place, 1);
      // Many passes go no further without a replica count.
      if (mlir::shoal::getReplicas(*module))
        continue;
      (*module)->setAttr(mlir::shoal::replicasAttrName,
                         Builder(&context).getI64IntegerAttr(2));
      if (succeeded(verify(*module)))
        testModule(*module, place + " --shoal-configure=replicas=2", 1);
    }
  }

  void testModule(ModuleOp original, const std::string &place, int level) {
    constexpr unsigned hangSeconds = 120;
    for (const std::string &flag : flags) {
      std::string run = (Twine(place) + " --" + flag).str();
      progress.start(run, flag);
      ++progress.runs;
      alarm(hangSeconds);
      OwningOpRef<ModuleOp> module = original.clone();
      OperationFingerPrint before(*module);
      if (std::string fault = findFault(*module, flag); !fault.empty())
        faults.push_back((Twine(run) + ": " + fault + "\n").str());
      else if (level < depth && errors.empty() &&
               OperationFingerPrint(*module) != before)
        testModule(*module, run, level + 1);
    }
  }

  /// Runs a pass, and says what is wrong with the outcome, if anything is.
  std::string findFault(ModuleOp module, StringRef flag) {
    PassManager passes(&context, ModuleOp::getOperationName(),
                       PassManager::Nesting::Implicit);
    // The manager's own verifier would report as if the pass had.
    passes.enableVerifier(false);
    bool isValid = true;
    passes.addInstrumentation(std::make_unique<VerifyEach>(isValid));
    auto [name, options] = flag.split('=');
    const PassRegistryEntry *entry = PassInfo::lookup(name);
    if (!entry)
      entry = PassPipelineInfo::lookup(name);
    if (!entry ||
        failed(entry->addToPipeline(passes, options,
                                    [](const Twine &) { return failure(); })))
      return "is not a pass with these options";

    llvm::StringSet<> loaded = dialects.getLoaded(module, passes);
    errors.clear();
    bool worked = succeeded(passes.run(module));
    if (!isValid || (worked && failed(verify(module))))
      return "left invalid IR: " + errors[0].second;
    if (worked == !errors.empty())
      return worked ? "succeeded after the error: " + errors[0].second
                    : "failed with no error";
    for (auto &[loc, message] : errors)
      if (!loc->findInstanceOf<FileLineColLoc>())
        return "gave an error no location: " + message;
    std::string fault;
    module.walk([&](Operation *op) {
      if (StringRef dialect = op->getName().getDialectNamespace();
          !loaded.contains(dialect))
        fault = "does not declare the dialect " + dialect.str();
    });
    return fault;
  }

  MLIRContext context;
  DialectCheck dialects;
  Progress &progress;
  int depth;
  std::set<std::string> flags;
  std::vector<std::string> faults;
  std::vector<std::pair<Location, std::string>> errors;
};

} // namespace

int main(int argc, char **argv) {
  llvm::cl::list<std::string> paths(llvm::cl::Positional,
                                    llvm::cl::desc("<files or folders>"));
  llvm::cl::list<std::string> also(
      "also", llvm::cl::desc("Also run this, given as PASS=OPTIONS"));
  llvm::cl::list<std::string> skip("skip", llvm::cl::CommaSeparated,
                                   llvm::cl::desc("Do not run these passes"));
  llvm::cl::opt<int> depth(
      "depth", llvm::cl::init(1),
      llvm::cl::desc("Run all sequences of up to this many passes"));
  llvm::cl::ParseCommandLineOptions(argc, argv);
  mlir::shoal::registerPasses();
  std::set<std::string> flags = listRegistered();
  if (paths.empty()) {
    for (const std::string &name : flags)
      if (PassInfo::lookup(name))
        llvm::outs() << name << "\n";
    return 0;
  }
  flags.insert(also.begin(), also.end());
  for (const std::string &name : skip)
    flags.erase(name);

  std::set<std::filesystem::path> files(paths.begin(), paths.end());
  for (const std::string &path : paths)
    if (std::filesystem::is_directory(path))
      files.insert(std::filesystem::recursive_directory_iterator(path), {});
  auto &progress = *static_cast<Progress *>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  DialectRegistry registry;
  mlir::shoal::registerDialects(registry);
  Tester tester(registry, progress, depth);
  for (const std::filesystem::path &file : files)
    if (file.extension() == ".mlir")
      tester.test(file, flags);
  llvm::outs() << progress.faults << " faults in " << progress.runs
               << " runs\n";
  return progress.faults > 0 || progress.runs == 0;
}
