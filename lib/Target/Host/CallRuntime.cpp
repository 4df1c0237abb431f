#include "DeviceOps.h"
#include "Matmul.h"
#include "Records.h"
#include "Spread.h"
#include "Target/Pointers.h"
#include "Target/Scalar/Branches.h"
#include "shoal/Runtime/Abi.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CALLRUNTIMEPASS
#include "shoal/Target/Passes.h.inc"

namespace {
/// Rewrites the program's function into a `ShoalEntry`.
class EntryBuilder {
public:
  EntryBuilder(ModuleOp module, func::FuncOp function)
      : function(function), records(module),
        b(function.getLoc(), function.getContext()),
        pointer(getPointerType(b.getContext())), i64(b.getI64Type()) {}

  LogicalResult build();

private:
  void replaceArguments();
  void lower(Operation *op);
  void lowerCall(nccl::Call call);
  void lowerGroup(nccl::GroupOp group);
  void lowerMatmul(linalg::BatchMatmulOp matmul);
  void lowerInvoke(InvokeOp invoke);
  void lowerRank(RankOp rank);
  void lowerLaunch(Operation *call);
  void lowerSpread(func::CallOp call);
  void lowerRead(memref::LoadOp load);
  void lowerDeviceConstant(Operation *address);
  void pollUnlessCalling(Block &trip);
  void returnOnFailure();

  /// Calls the function at that offset in `ShoalFunctions`.
  Value callService(size_t offset, ValueRange arguments = {});
  /// Waits for `started` at once, or else lets it stand for `request`.
  void finishLaunch(Value started, Value request);
  /// Memory on the stack for one scalar of any type, or for some pointers.
  Value getSlot(size_t index);
  Value allocate(int64_t pointers);
  Value loadWord(Type type, Value array, LLVM::GEPArg index) {
    return LLVM::LoadOp::create(
        b, type, LLVM::GEPOp::create(b, pointer, type, array, index));
  }
  /// Stores a pointer or a scalar for a kernel.
  void storeOperand(Value value, Value address);
  /// Returns an array on the stack that holds `addresses`.
  Value storeAddresses(ValueRange addresses);
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, i64, value);
  }

  func::FuncOp function;
  Records records;
  ImplicitLocOpBuilder b;
  Type pointer, i64;
  Value functions, replica, id;
  int64_t externals = 0;
  /// What the calls of kernels share. Each is made when it is first needed.
  SmallVector<Value> slots;
  DenseMap<int64_t, Value> argumentLists;
  Value deviceConstants;
  /// The results of all services, and the blocks that call one.
  DenseSet<Operation *> statuses;
  DenseSet<Block *> calling;
};
} // namespace

Value EntryBuilder::callService(size_t offset, ValueRange arguments) {
  SmallVector<Value> operands = {
      loadWord(pointer, functions, int32_t(offset / sizeof(void *))), replica};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      i64, llvm::to_vector(ValueRange(operands).drop_front().getTypes()));
  auto call = LLVM::CallOp::create(b, type, operands);
  statuses.insert(call);
  calling.insert(call->getBlock());
  return call.getResult();
}

void EntryBuilder::finishLaunch(Value started, Value request) {
  if (request)
    request.replaceAllUsesWith(started);
  else
    callService(offsetof(ShoalFunctions, wait), started);
}

void EntryBuilder::replaceArguments() {
  Block &entry = function.front();
  unsigned count = entry.getNumArguments();
  functions = entry.addArgument(pointer, b.getLoc());
  replica = entry.addArgument(pointer, b.getLoc());
  id = entry.addArgument(i64, b.getLoc());
  Value buffers = entry.addArgument(pointer, b.getLoc());
  Value pool = entry.addArgument(pointer, b.getLoc());

  b.setInsertionPointToStart(&entry);
  for (BlockArgument old : entry.getArguments().take_front(count)) {
    int32_t index = old.getArgNumber();
    Value address =
        index + 1u == count ? pool : loadWord(pointer, buffers, index);
    old.replaceAllUsesWith(toBuffer(b, address, old.getType()));
  }
  entry.eraseArguments(0, count);
  // None of the function's attributes means anything to LLVM.
  function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setFunctionType(b.getFunctionType(entry.getArgumentTypes(), i64));
}

void EntryBuilder::lowerCall(nccl::Call call) {
  auto address = [&](OpOperand *buffer) -> Value {
    return buffer ? toPointer(b, buffer->get())
                  : LLVM::ZeroOp::create(b, pointer);
  };
  auto number = [&](Value index) -> Value {
    return index ? arith::IndexCastOp::create(b, i64, index) : constant(0);
  };
  Value started =
      callService(offsetof(ShoalFunctions, start),
                  {LLVM::AddressOfOp::create(b, records.addCall(call)),
                   address(call.findSend()), address(call.findRecv()),
                   number(call.findPeer()), number(call.findOffset())});
  if (!call->getParentOfType<nccl::GroupOp>())
    finishLaunch(started, call.getRequest());
}

void EntryBuilder::lowerGroup(nccl::GroupOp group) {
  callService(offsetof(ShoalFunctions, groupStart));
  calling.erase(group.getBody());
  group->getBlock()->getOperations().splice(group->getIterator(),
                                            group.getBody()->getOperations());
  finishLaunch(callService(offsetof(ShoalFunctions, groupEnd)),
               group.getRequest());
}

void EntryBuilder::lowerMatmul(linalg::BatchMatmulOp matmul) {
  SmallVector<Value> arguments = {
      LLVM::AddressOfOp::create(b, records.addMatmul(matmul))};
  for (Value buffer : matmul->getOperands())
    arguments.push_back(toPointer(b, buffer));
  callService(offsetof(ShoalFunctions, matmul), arguments);
}

Value EntryBuilder::storeAddresses(ValueRange addresses) {
  Value array;
  {
    // In a loop, an allocation would grow the stack with every trip.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&function.front());
    array = LLVM::AllocaOp::create(b, pointer, pointer,
                                   constant(std::ssize(addresses)));
  }
  for (auto [index, address] : llvm::enumerate(addresses))
    LLVM::StoreOp::create(b, address,
                          LLVM::GEPOp::create(b, pointer, pointer, array,
                                              LLVM::GEPArg(int32_t(index))));
  return array;
}

void EntryBuilder::lowerInvoke(InvokeOp invoke) {
  auto addresses = llvm::map_to_vector(
      invoke.getOperands(), [&](Value buffer) { return toPointer(b, buffer); });
  callService(offsetof(ShoalFunctions, invoke),
              {constant(externals++), storeAddresses(addresses)});
}

void EntryBuilder::lowerRank(RankOp rank) {
  int64_t replicas = getReplicas(rank).value_or(1);
  GroupAttr group = rank.getGroup();
  Value result;
  if (std::optional<int64_t> stride = group.getStrideFor(replicas)) {
    Value quotient = arith::DivUIOp::create(b, id, constant(*stride));
    result = arith::RemUIOp::create(b, quotient,
                                    constant(group.getLargestSize(replicas)));
  } else {
    result =
        loadWord(i64, LLVM::AddressOfOp::create(b, records.getRanks(rank)), id);
  }
  rank->replaceAllUsesWith(
      arith::IndexCastOp::create(b, rank.getType(), result));
}

Value EntryBuilder::allocate(int64_t pointers) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&function.front());
  return LLVM::AllocaOp::create(b, pointer, pointer, constant(pointers),
                                /*alignment=*/16);
}

Value EntryBuilder::getSlot(size_t index) {
  while (slots.size() <= index)
    slots.push_back(allocate(2));
  return slots[index];
}

void EntryBuilder::storeOperand(Value value, Value address) {
  Type type = value.getType();
  if (type == pointer)
    LLVM::StoreOp::create(b, value, address);
  else
    memref::StoreOp::create(b, value,
                            toBuffer(b, address, MemRefType::get({}, type)));
}

void EntryBuilder::lowerSpread(func::CallOp call) {
  int64_t words = int64_t(call.getNumOperands()) * operandWords;
  Value &list = argumentLists[words];
  if (!list)
    list = allocate(words);
  for (auto [index, value] : llvm::enumerate(call.getOperands()))
    storeOperand(value, LLVM::GEPOp::create(
                            b, pointer, pointer, list,
                            LLVM::GEPArg(int32_t(index) * operandWords)));
  Value kernel = LLVM::AddressOfOp::create(b, pointer, call.getCallee());
  int64_t parts = call->getAttrOfType<IntegerAttr>(partsAttrName).getInt();
  callService(offsetof(ShoalFunctions, spread),
              {kernel, list, constant(parts)});
}

void EntryBuilder::lowerLaunch(Operation *call) {
  Value &list = argumentLists[call->getNumOperands()];
  if (!list)
    list = allocate(call->getNumOperands());
  for (auto [index, value] : llvm::enumerate(call->getOperands())) {
    Value slot = getSlot(index);
    storeOperand(value, slot);
    LLVM::StoreOp::create(b, slot,
                          LLVM::GEPOp::create(b, pointer, pointer, list,
                                              LLVM::GEPArg(int32_t(index))));
  }
  callService(offsetof(ShoalFunctions, launch),
              {LLVM::AddressOfOp::create(b, records.addLaunch(call)), list});
}

void EntryBuilder::lowerRead(memref::LoadOp load) {
  int64_t bytes = getElementBytes(load.getType());
  Value offset = arith::ConstantIndexOp::create(b, 0);
  for (auto [index, stride] :
       llvm::zip_equal(load.getIndices(), getStrides(load.getMemRefType()))) {
    Value step = arith::ConstantIndexOp::create(b, stride * bytes);
    offset =
        arith::AddIOp::create(b, offset, arith::MulIOp::create(b, index, step));
  }
  auto type = MemRefType::get({}, load.getType());
  Value element = ViewOp::create(b, type, load.getMemRef(), offset);
  callService(offsetof(ShoalFunctions, read),
              {toPointer(b, element), getSlot(0), constant(bytes)});
  load->replaceAllUsesWith(
      memref::LoadOp::create(b, toBuffer(b, getSlot(0), type)));
}

void EntryBuilder::lowerDeviceConstant(Operation *address) {
  if (!deviceConstants) {
    OpBuilder::InsertionGuard guard(b);
    // What `allocate` makes must stay in the first block, which a call ends.
    b.setInsertionPoint(&*llvm::find_if_not(function.front(), [](auto &op) {
      return isa<arith::ConstantOp, LLVM::AllocaOp>(op);
    }));
    deviceConstants = callService(offsetof(ShoalFunctions, constants));
  }
  auto offset = address->getAttrOfType<IntegerAttr>(deviceOffsetAttrName);
  Value sum =
      arith::AddIOp::create(b, deviceConstants, constant(offset.getInt()));
  address->replaceAllUsesWith(LLVM::IntToPtrOp::create(b, pointer, sum));
}

void EntryBuilder::pollUnlessCalling(Block &trip) {
  b.setInsertionPointToStart(&trip);
  if (!calling.contains(&trip))
    callService(offsetof(ShoalFunctions, poll));
}

void EntryBuilder::lower(Operation *op) {
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  if (isa<scf::ForOp, scf::WhileOp>(op))
    return pollUnlessCalling(op->getRegion(0).front());
  if (auto call = dyn_cast<nccl::Call>(op))
    lowerCall(call);
  else if (auto group = dyn_cast<nccl::GroupOp>(op))
    lowerGroup(group);
  else if (isa<nccl::WaitOp>(op))
    callService(offsetof(ShoalFunctions, wait), op->getOperand(0));
  else if (isRuntimeMatmul(op))
    lowerMatmul(cast<linalg::BatchMatmulOp>(op));
  else if (auto invoke = dyn_cast<InvokeOp>(op))
    lowerInvoke(invoke);
  else if (auto rank = dyn_cast<RankOp>(op))
    lowerRank(rank);
  else if (isa<func::CallOp>(op) && op->hasAttr(launchAttrName))
    lowerLaunch(op);
  else if (isa<func::CallOp>(op) && op->hasAttr(partsAttrName))
    lowerSpread(cast<func::CallOp>(op));
  else if (isa<memref::LoadOp>(op) && op->hasAttr(readAttrName))
    lowerRead(cast<memref::LoadOp>(op));
  else if (isa<LLVM::ZeroOp>(op) && op->hasAttr(deviceOffsetAttrName))
    lowerDeviceConstant(op);
  else if (isa<func::ReturnOp>(op))
    func::ReturnOp::create(b, constant(0));
  else
    return;
  op->erase();
}

void EntryBuilder::returnOnFailure() {
  SmallVector<Operation *> calls;
  for (Operation &op : function.getOps())
    if (statuses.contains(&op))
      calls.push_back(&op);
  if (calls.empty())
    return;
  Block *exit = b.createBlock(&function.getBody(), function.end());
  func::ReturnOp::create(b, constant(-1));
  // Splitting a block moves all that follows, so the last call goes first.
  for (Operation *call : llvm::reverse(calls)) {
    Block *block = call->getBlock();
    Block *rest = block->splitBlock(call->getNextNode());
    Value status = call->getResult(0);
    b.setLoc(call->getLoc());
    b.setInsertionPointToEnd(block);
    Value negative = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, status,
                                           constant(0));
    cf::CondBranchOp::create(b, negative, exit, rest);
  }
}

LogicalResult EntryBuilder::build() {
  replaceArguments();
  // An op comes after those inside it, so a loop knows whether its body calls.
  function.walk([&](Operation *op) { lower(op); });
  if (failed(lowerToBranches(function)))
    return failure();
  returnOnFailure();
  return success();
}

/// The host only takes the addresses of these kernels.
static void redeclareParts(ModuleOp module, const DenseSet<StringRef> &names) {
  for (auto kernel :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (!names.contains(kernel.getName()))
      continue;
    ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
    LLVM::LLVMFuncOp::create(
        b, kernel.getName(),
        LLVM::LLVMFunctionType::get(
            b.getType<LLVM::LLVMVoidType>(),
            {getPointerType(b.getContext()), b.getI64Type()}));
    kernel.erase();
  }
}

namespace {
struct CallRuntimePass final : impl::CallRuntimePassBase<CallRuntimePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseSet<StringRef> spread;
    module.walk([&](func::CallOp call) {
      if (call->hasAttr(partsAttrName))
        spread.insert(call.getCallee());
    });
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (function.isDeclaration())
        continue;
      if (failed(EntryBuilder(module, function).build()))
        return signalPassFailure();
      function.setName(SHOAL_ENTRY_SYMBOL);
      function.setPublic();
    }
    redeclareParts(module, spread);
    for (auto communicator :
         llvm::make_early_inc_range(module.getOps<nccl::CommunicatorOp>()))
      communicator.erase();
    module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  }
};
} // namespace
} // namespace mlir::shoal
