#include "GpuCode.h"
#include "Target/Host/Constants.h"
#include "Target/Host/DeviceOps.h"
#include "Target/Host/Globals.h"
#include "Target/Host/Matmul.h"
#include "Target/Pointers.h"
#include "shoal/Runtime/Abi.h"
#include "shoal/Runtime/Image.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Object/ELFObjectFile.h"

namespace mlir::shoal {

constexpr StringLiteral ptxSection = ".shoal.ptx";

/// Makes the views and the global that `use` goes back to anew, for it alone.
static void copyDefinition(OpOperand &use) {
  Operation *copy = OpBuilder(use.getOwner()).clone(*use.get().getDefiningOp());
  use.set(copy->getResult(0));
  if (!isa<memref::GetGlobalOp>(copy))
    copyDefinition(copy->getOpOperand(0));
}

/// Whether anything but views uses `buffer`. Views that lead nowhere go.
static bool pruneViews(Value buffer) {
  for (Operation *user : llvm::to_vector(buffer.getUsers()))
    if (isa<ViewLikeOpInterface>(user) && !pruneViews(user->getResult(0)))
      user->erase();
  return !buffer.use_empty();
}

/// Leaves the host's lookups with `memref.get_global`s of their own, and
/// returns the others.
static SmallVector<memref::GetGlobalOp>
separateDeviceUses(func::FuncOp function) {
  SmallVector<memref::GetGlobalOp> uses;
  function.walk([&](memref::GetGlobalOp use) { uses.push_back(use); });
  function.walk([&](memref::LoadOp load) {
    if (!load->hasAttr(readAttrName))
      copyDefinition(load.getMemrefMutable());
  });
  llvm::erase_if(uses,
                 [](memref::GetGlobalOp use) { return !pruneViews(use); });
  return uses;
}

FailureOr<GpuCode> GpuCode::prepare(ModuleOp host) {
  GpuCode code;
  SymbolTable symbols(host);
  ConstantReader reader;
  DenseMap<Operation *, int64_t> offsets;
  for (auto function : host.getOps<func::FuncOp>()) {
    if (function.isDeclaration()) {
      code.kernelNames.push_back(function.getName().str());
      continue;
    }
    function.walk([&](Operation *op) {
      code.replayable &= !op->hasAttr(readAttrName);
      code.usesMatmul |= isRuntimeMatmul(op);
    });
    for (memref::GetGlobalOp use : separateDeviceUses(function)) {
      auto global = symbols.lookup<memref::GlobalOp>(use.getName());
      int64_t end = llvm::alignTo(code.constants.size(),
                                  ::shoal::runtime::bufferAlignment);
      if (offsets.try_emplace(global, end).second) {
        std::optional<std::string> bytes = reader.read(global);
        if (!bytes)
          return failure();
        code.constants.resize(end);
        code.constants += *bytes;
      }
      ImplicitLocOpBuilder b(use.getLoc(), use);
      auto address = LLVM::ZeroOp::create(b, getPointerType(b.getContext()));
      address->setAttr(deviceOffsetAttrName,
                       b.getI64IntegerAttr(offsets[global]));
      use.replaceAllUsesWith(toBuffer(b, address, use.getType()));
      use.erase();
    }
  }
  return code;
}

void GpuCode::addTo(ModuleOp host, const Gpu &gpu, StringRef ptx) const {
  Location loc = host.getLoc();
  Globals globals(host);
  auto addText = [&](StringRef text) {
    return globals.addBytes(loc, "gpu_text", text.str() + '\0');
  };
  Globals::Field text = int64_t(0), names = int64_t(0);
  if (!kernelNames.empty()) {
    LLVM::GlobalOp global = addText(ptx);
    global.setSection(ptxSection);
    text = global;
    SmallVector<Globals::Field> each;
    llvm::append_range(each, llvm::map_range(kernelNames, addText));
    names = globals.addRecord(loc, "kernel_names", each);
  }
  // The record is written field by field, in the order of `ShoalGpuCode`.
  const Globals::Field fields[] = {
      text,
      int64_t(kernelNames.size()),
      names,
      globals.addBytes(loc, "gpu_constants", constants),
      int64_t(constants.size()),
      gpu.computeCapability,
      int64_t(replayable),
      int64_t(usesMatmul),
      int64_t(gpu.allowsTf32)};
  static_assert(std::size(fields) * sizeof(int64_t) == sizeof(ShoalGpuCode));
  LLVM::GlobalOp record = globals.addRecord(loc, "gpu_code", fields);
  record.setSymName(SHOAL_GPU_CODE_SYMBOL);
  record.setLinkage(LLVM::Linkage::External);
}

StringRef getPtx(StringRef code) {
  auto file = cantFail(llvm::object::ELF64LEObjectFile::create({code, "code"}));
  for (llvm::object::SectionRef section : file.sections())
    if (cantFail(section.getName()) == ptxSection)
      return cantFail(section.getContents()).drop_back();
  return {};
}

} // namespace mlir::shoal
