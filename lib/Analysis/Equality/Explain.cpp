/// \file
/// The notes that tell a user why a value may differ, and what to do about it.

#include "shoal/Analysis/Equality.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <deque>

namespace mlir::shoal {
namespace {

/// The most notes for ops that only pass a difference on.
constexpr int maxPlainNotes = 3;

/// Whether `op` makes the members of each of its groups agree.
bool evensOut(Operation *op) {
  return isa_and_present<AllReduceOp, AllGatherOp, BroadcastOp, AssumeSharedOp>(
      op);
}

/// The shortest chain of values that differ within `wanted`, from `value` back
/// to one that has the difference from no other.
SmallVector<Value> trace(Equality &equality, Value value, Partition wanted) {
  DenseMap<Value, Value> readers = {{value, Value()}};
  for (std::deque<Value> queue = {value}; !queue.empty();) {
    value = queue.front();
    queue.pop_front();
    Operation *op = value.getDefiningOp();
    if (isa_and_present<InvokeOp, CallOpInterface>(op) ||
        (isa_and_present<Grouped>(op) && !evensOut(op)))
      break;
    bool isOrigin = true;
    for (Value source : Sources(value).getAll()) {
      if (equality.getPartitions().refines(wanted, equality.of(source)))
        continue;
      isOrigin = false;
      if (readers.try_emplace(source, value).second)
        queue.push_back(source);
    }
    if (isOrigin)
      break;
  }
  SmallVector<Value> chain;
  for (; value; value = readers.lookup(value))
    chain.push_back(value);
  std::ranges::reverse(chain);
  return chain;
}

/// Two replicas that are together in `wanted`, and apart in `got`.
std::pair<int32_t, int32_t> findWitnesses(Partition wanted, Partition got) {
  SmallVector<int32_t> leaders;
  for (int32_t replica = 0; int32_t label : wanted.getLabels()) {
    if (label == std::ssize(leaders))
      leaders.push_back(replica);
    if (got.getLabels()[leaders[label]] != got.getLabels()[replica])
      return {leaders[label], replica};
    ++replica;
  }
  return {0, 0};
}

void describeOrigin(Diagnostic &note, Value value) {
  note << "the difference enters with ";
  if (Operation *op = value.getDefiningOp()) {
    if (auto invoke = dyn_cast<InvokeOp>(op))
      note << "this call of '" << invoke.getSymbol()
           << "', whose body the compiler cannot see";
    else
      note << "this " << op->getName().getStringRef();
    if (auto grouped = dyn_cast<Grouped>(op))
      note << " over " << describe(grouped.getGroup());
    return;
  }
  auto function = dyn_cast<func::FuncOp>(value.getParentBlock()->getParentOp());
  if (!function) {
    note << "this value";
    return;
  }
  unsigned index = cast<BlockArgument>(value).getArgNumber();
  note << "argument " << index;
  if (auto name = function.getArgAttrOfType<StringAttr>(index, nameAttrName))
    note << " ('" << name.getValue() << "')";
  if (auto group = function.getArgAttrOfType<GroupAttr>(index, sharedAttrName))
    note << ", which is shared only within " << describe(group);
  else if (function.getArgAttr(index, splitAttrName))
    note << ", which is split";
  else
    note << ", which is not annotated as shared";
}

/// The op that a user would see as making `value`: for an element inside a
/// kernel, the kernel.
Operation *getMaker(Value value) {
  Operation *parent = value.getParentBlock()->getParentOp();
  return isa<linalg::LinalgOp>(parent) ? parent : value.getDefiningOp();
}

} // namespace

std::string describe(GroupAttr group) {
  constexpr size_t longest = 100;
  std::string text;
  llvm::raw_string_ostream(text) << Attribute(group);
  text.erase(0, text.find('<'));
  if (text.size() > longest)
    text.replace(text.rfind(' ', longest), std::string::npos, " ...]>");
  return text;
}

void Equality::explain(InFlightDiagnostic &diagnostic, Value value,
                       Partition wanted) {
  SmallVector<Value> chain = trace(*this, value, wanted);
  DenseSet<Location> seen = {
      diagnostic.getUnderlyingDiagnostic()->getLocation(),
      chain.back().getLoc()};
  int plainNotes = 0;
  for (auto [step, source] : llvm::zip(chain, llvm::drop_begin(chain))) {
    Operation *op = getMaker(step);
    if (evensOut(op))
      diagnostic.attachNote(op->getLoc())
          << "this " << op->getName().getStringRef()
          << " leaves it equal only within "
          << describe(partitions.getGroup(of(step)));
    else if (op && llvm::is_contained(getControls(op), source))
      diagnostic.attachNote(op->getLoc())
          << "the replicas may take different paths through this "
          << op->getName().getStringRef();
    else if (op && seen.insert(op->getLoc()).second &&
             plainNotes++ < maxPlainNotes)
      diagnostic.attachNote(op->getLoc()) << "the difference passes here";
  }
  describeOrigin(diagnostic.attachNote(chain.back().getLoc()), chain.back());

  // What is equal along some axes of a grid need only be reduced along the
  // rest.
  Partition rest =
      partitions.across(partitions.meet(of(value), wanted), wanted);
  auto [first, second] = findWitnesses(wanted, of(value));
  diagnostic.attachNote(value.getLoc())
      << "replicas " << first << " and " << second
      << " may disagree; a shoal.all_reduce or shoal.broadcast over "
      << describe(partitions.getGroup(rest ? rest : wanted))
      << " would fix that, or shoal.assume_shared if you know that they agree";
}

} // namespace mlir::shoal
