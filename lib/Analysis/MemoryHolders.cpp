#include "shoal/Analysis/MemoryHolders.h"
#include "shoal/Analysis/Prediction.h"
#include "shoal/Analysis/SourceLocation.h"
#include "shoal/Dialect/Shoal/LogicalTensors.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace mlir::shoal {
namespace {

constexpr size_t mostNotes = 8, mostNames = 3;

struct Holder {
  int64_t bytes;
  Location location;
  std::string what;
};

std::string describe(const LogicalTensor &tensor, StringRef role) {
  if (auto name = tensor.attrs.getAs<StringAttr>(nameAttrName))
    return llvm::formatv("the {0} \"{1}\"", role, name.getValue());
  return llvm::formatv("{0} {1}", role, tensor.position);
}

/// A buffer that holds `tensors`, which are several if it is a chunk.
Holder describe(int64_t bytes, ArrayRef<LogicalTensor> tensors,
                StringRef role) {
  auto names = llvm::map_to_vector(
      tensors.take_front(mostNames),
      [&](const LogicalTensor &tensor) { return describe(tensor, role); });
  std::string what = llvm::join(names, ", ");
  if (tensors.size() > mostNames)
    what += llvm::formatv(" and {0} more", tensors.size() - mostNames);
  return {bytes, tensors.front().location, what};
}

/// When the temporaries take the most bytes.
double findFullestUs(ArrayRef<Prediction::Stay> stays) {
  std::map<double, int64_t> changes;
  for (const Prediction::Stay &stay : stays) {
    changes[stay.startUs] += stay.bytes;
    changes[stay.endUs] -= stay.bytes;
  }
  double fullestUs = 0;
  int64_t live = 0, most = 0;
  for (auto [time, change] : changes)
    if (live += change; live > most)
      std::tie(most, fullestUs) = std::pair(live, time);
  return fullestUs;
}

/// Those that are live at the peak. A line that runs once for each layer may
/// hold much in small parts, so each line counts as one holder.
void addTemporaries(func::FuncOp entry, std::vector<Holder> &holders) {
  std::vector<Prediction::Stay> stays = Prediction::of(entry).stays;
  double fullestUs = findFullestUs(stays);
  std::map<std::string, SmallVector<const Prediction::Stay *>> lines;
  for (const Prediction::Stay &stay : stays)
    if (stay.startUs <= fullestUs && fullestUs < stay.endUs)
      lines[describeLocation(stay.op->getLoc())].push_back(&stay);
  for (const auto &own : llvm::make_second_range(lines)) {
    int64_t bytes = 0;
    for (const Prediction::Stay *stay : own)
      bytes += stay->bytes;
    holders.push_back({bytes, own.front()->op->getLoc(),
                       own.size() == 1
                           ? "a temporary that is live at the peak"
                           : std::to_string(own.size()) +
                                 " temporaries that are live at the peak"});
  }
}

} // namespace

void explainMemory(InFlightDiagnostic &error, func::FuncOp entry) {
  using Tensors = SmallVector<LogicalTensor>;
  std::vector<Tensors> held(entry.getNumArguments());
  for (const LogicalTensor &tensor :
       getLogicalArguments(entry).value_or(Tensors()))
    held[tensor.holder].push_back(tensor);
  for (const LogicalTensor &tensor :
       getLogicalResults(entry).value_or(Tensors())) {
    Value buffer = entry.front().getTerminator()->getOperand(tensor.holder);
    unsigned number = cast<BlockArgument>(buffer).getArgNumber();
    if (entry.getArgAttr(number, outputAttrName))
      held[number].push_back(tensor);
  }

  std::vector<Holder> holders;
  int64_t state = 0, arguments = 0, results = 0, constants = 0;
  for (BlockArgument buffer : entry.getArguments().drop_back()) {
    unsigned number = buffer.getArgNumber();
    int64_t bytes = getBytes(cast<ShapedType>(buffer.getType()));
    bool isResult = entry.getArgAttr(number, outputAttrName) != nullptr;
    if (isResult)
      results += bytes;
    else
      (entry.getArgAttr(number, nextAttrName) ? state : arguments) += bytes;
    if (!held[number].empty())
      holders.push_back(
          describe(bytes, held[number], isResult ? "result" : "argument"));
  }
  for (auto constant :
       entry->getParentOfType<ModuleOp>().getOps<memref::GlobalOp>()) {
    constants += getBytes(constant.getType());
    holders.push_back(
        {getBytes(constant.getType()), constant.getLoc(), "a constant"});
  }
  addTemporaries(entry, holders);

  error.attachNote(entry.getLoc())
      << "state takes " << state << " bytes, other arguments " << arguments
      << ", results " << results << ", constants " << constants
      << " and the pool of temporaries "
      << getBytes(cast<ShapedType>(entry.getArgumentTypes().back()));
  std::ranges::sort(holders, std::greater(), &Holder::bytes);
  for (const Holder &holder : ArrayRef(holders).take_front(mostNotes))
    error.attachNote(holder.location)
        << "one of the largest holders, of " << holder.bytes
        << " bytes: " << holder.what;
}

} // namespace mlir::shoal
