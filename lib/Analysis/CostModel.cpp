#include "shoal/Analysis/CostModel.h"
#include "shoal/Dialect/Shoal/TargetAttrs.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::shoal {

static CallKind getKind(Operation *op) {
  const auto *name = llvm::find(runtime::callNames,
                                std::string_view(op->getName().stripDialect()));
  return name == std::end(runtime::callNames)
             ? CallKind::Send
             : static_cast<CallKind>(name - std::begin(runtime::callNames));
}

CallShape CallShape::of(Collective op) {
  int64_t in = getBytes(op.getInput().getType());
  int64_t out = getBytes(op.getResult().getType());
  // Padding is sent too.
  bool pieces = isa<ReduceScatterOp, AllGatherOp>(op.getOperation());
  int64_t size = cast<Grouped>(op.getOperation()).getGroupSize();
  return {getKind(op), pieces ? std::min(in, out) * size : in, op.getGroup()};
}

CallShape CallShape::of(nccl::Call call, SymbolTableCollection &symbols) {
  return {getKind(call),
          nccl::getLargerBytes(call, nccl::getRanks(call, symbols)),
          nccl::getGroup(call, symbols), !call.findSend()};
}

CostModel CostModel::of(Operation *op) {
  while (!isa<ModuleOp>(op) && op->getParentOp())
    op = op->getParentOp();
  auto target = op->getAttrOfType<StringAttr>(targetAttrName);
  auto backend = op->getAttrOfType<StringAttr>(backendAttrName);
  // The module's verifier has checked both.
  CostModel model;
  model.machine = std::make_shared<runtime::Machine>(
      runtime::Machine::load(target ? target.str() : "cpu"));
  model.transport = &model.machine->transports.at(
      backend ? backend.str()
              : std::string(model.machine->getDefaultBackend()));
  model.replicas = getReplicas(op).value_or(1);
  model.tf32 = op->hasAttr(tf32AttrName);
  return model;
}

CostModel::Spread CostModel::getSpread(GroupAttr group) const {
  auto [entry, isNew] = spreads.try_emplace(group, Spread{1, 1});
  if (!isNew)
    return entry->second;
  auto &[size, most] = entry->second;
  for (const std::vector<int32_t> &members : group.getGroups(replicas)) {
    llvm::SmallDenseSet<int64_t> hosts;
    for (int32_t member : members)
      hosts.insert(member / getReplicasPerHost());
    size = std::max<int64_t>(size, std::ssize(members));
    most = std::max<int64_t>(most, hosts.size());
  }
  return entry->second;
}

double CostModel::getCallUs(const CallShape &call) const {
  auto [size, hosts] = getSpread(call.group);
  if (size == 1)
    return getCopyUs(call.bytes);
  return getCrowding() * runtime::Machine::getCallUs(
                             *transport, call.kind,
                             static_cast<double>(call.bytes), size, hosts);
}

double CostModel::getGroupUs(ArrayRef<CallShape> calls) const {
  // Like calls travel together, and a link sends while it receives.
  struct Batch {
    std::array<int64_t, 2> bytes{}, count{};
    std::array<double, 2> apartUs{};
    int64_t bundled = 0;
    double copyUs = 0;
  };
  llvm::SmallMapVector<std::pair<GroupAttr, CallKind>, Batch, 2> batches;
  for (const CallShape &call : calls) {
    Batch &batch = batches[{call.group, call.kind}];
    batch.bytes[call.receives] += call.bytes;
    batch.count[call.receives] += 1;
    batch.apartUs[call.receives] += getCallUs(call);
    if (call.kind == CallKind::AllReduce && transport->bundledBytes &&
        call.bytes <= transport->bundledBytes) {
      ++batch.bundled;
      batch.copyUs += 2 * getCopyUs(call.bytes);
    }
  }
  double total = 0;
  for (const auto &[key, batch] : batches) {
    auto others = static_cast<double>(*llvm::max_element(batch.count) -
                                      std::max<int64_t>(batch.bundled, 1));
    double together =
        getCallUs({key.second, *llvm::max_element(batch.bytes), key.first}) +
        others * transport->groupedCallUs +
        (batch.bundled > 1 ? batch.copyUs : 0);
    total += std::min(together, *llvm::max_element(batch.apartUs));
  }
  return total;
}

double CostModel::getCrowding() const {
  auto local = static_cast<double>(std::min(replicas, getReplicasPerHost()));
  return machine->cores
             ? std::max(local / static_cast<double>(machine->cores), 1.0)
             : 1;
}

std::optional<int64_t> CostModel::getMemoryBytes() const {
  if (!machine->memoryBytes)
    return std::nullopt;
  // A GPU is one replica's own, and a host's memory is divided.
  return machine->memoryBytes /
         (machine->computeCapability
              ? 1
              : std::min(replicas, getReplicasPerHost()));
}

} // namespace mlir::shoal
