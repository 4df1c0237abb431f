#include "LaneSums.h"
#include "shoal/Analysis/Sums.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"

namespace mlir::shoal {
namespace {
using llvm::BasicBlock;
using llvm::Instruction;
using llvm::PHINode;

/// A loop that is left only at the end of a trip.
struct LongLoop {
  const llvm::Loop *blocks;
  BasicBlock *header, *latch;
  SmallVector<PHINode *> sums;
};

bool addsTo(const llvm::Use &total) {
  auto *op = cast<Instruction>(total.getUser());
  return (op->getOpcode() == Instruction::FAdd ||
          (op->getOpcode() == Instruction::FSub &&
           total.getOperandNo() == 0)) &&
         op->hasAllowReassoc();
}

/// Whether the loop only adds to `first`, and only its last value leaves.
bool isSum(PHINode &first, const llvm::Loop &loop) {
  if (!first.getType()->getScalarType()->isFloatTy())
    return false;
  llvm::Value *last = first.getIncomingValueForBlock(loop.getLoopLatch());
  SetVector<llvm::Value *> totals;
  totals.insert(&first);
  // For each select and phi on the way, the sides that are not known as totals.
  DenseMap<Instruction *, unsigned> unknown;
  bool adds = false;
  for (size_t i = 0; i < totals.size(); ++i) {
    for (llvm::Use &use : totals[i]->uses()) {
      auto *user = cast<Instruction>(use.getUser());
      bool leaves = user == &first || !loop.contains(user);
      if (leaves && use.get() == last)
        continue;
      if (!leaves && addsTo(use) && totals.insert(user)) {
        adds = true;
        continue;
      }
      if (leaves || !isa<llvm::SelectInst, PHINode>(user))
        return false;
      unsigned sides = isa<PHINode>(user) ? user->getNumOperands() : 2;
      if (--unknown.try_emplace(user, sides).first->second == 0)
        totals.insert(user);
    }
  }
  return adds && totals.contains(last) &&
         llvm::none_of(unknown, [](auto &entry) { return entry.second > 0; });
}

/// Puts a new block, as yet without an end, on an edge.
BasicBlock *divert(BasicBlock *from, BasicBlock *to) {
  BasicBlock *between =
      BasicBlock::Create(from->getContext(), "", from->getParent(), to);
  from->getTerminator()->replaceSuccessorWith(to, between);
  to->replacePhiUsesWith(from, between);
  return between;
}

/// On its way back the loop counts its trips, and after each block it goes
/// through `carry`.
void addBlocks(const LongLoop &loop) {
  Instruction *branch = loop.latch->getTerminator();
  BasicBlock *exit =
      branch->getSuccessor(branch->getSuccessor(0) == loop.header);
  BasicBlock *after = divert(loop.latch, exit);
  BasicBlock *back = divert(loop.latch, loop.header);
  llvm::LLVMContext &context = back->getContext();
  BasicBlock *carry = BasicBlock::Create(context, "", back->getParent());
  for (PHINode &phi : loop.header->phis())
    phi.addIncoming(phi.getIncomingValueForBlock(back), carry);
  llvm::IRBuilder<> top(&loop.header->front());
  llvm::IRBuilder<> counting(back), carrying(carry), finishing(after);
  auto addPhi = [&](llvm::Value *first) {
    PHINode *phi = top.CreatePHI(first->getType(), 3);
    for (BasicBlock *entry : llvm::predecessors(loop.header))
      phi->addIncoming(first, entry);
    return phi;
  };

  for (PHINode *sum : loop.sums) {
    llvm::Value *last = sum->getIncomingValueForBlock(back);
    llvm::Type *narrow = sum->getType();
    llvm::Type *type = narrow->getWithNewType(top.getDoubleTy());
    PHINode *wide = addPhi(llvm::ConstantFP::getNegativeZero(type));
    auto add = [&](llvm::IRBuilder<> &b) {
      return b.CreateFAdd(wide, b.CreateFPExt(last, type));
    };
    llvm::Value *total = finishing.CreateFPTrunc(add(finishing), narrow);
    last->replaceUsesWithIf(total, [&](llvm::Use &use) {
      BasicBlock *block = cast<Instruction>(use.getUser())->getParent();
      return block != after && !loop.blocks->contains(block);
    });
    wide->addIncoming(wide, back);
    wide->addIncoming(add(carrying), carry);
    sum->setIncomingValueForBlock(carry,
                                  llvm::ConstantFP::getNegativeZero(narrow));
  }

  PHINode *room = addPhi(top.getInt32(blockTerms));
  llvm::Value *left = counting.CreateSub(room, top.getInt32(1));
  room->addIncoming(left, back);
  room->addIncoming(top.getInt32(blockTerms), carry);
  counting.CreateCondBr(
      counting.CreateIsNull(left), carry, loop.header,
      llvm::MDBuilder(context).createBranchWeights(1, blockTerms - 1));
  carrying.CreateBr(loop.header);
  finishing.CreateBr(exit);
}

void blockSums(llvm::Function &function, llvm::TargetLibraryInfo library) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  llvm::AssumptionCache assumptions(function);
  SmallVector<LongLoop> found;
  {
    llvm::ScalarEvolution evolution(function, library, assumptions, dominators,
                                    loops);
    for (llvm::Loop *loop : loops.getLoopsInPreorder()) {
      LongLoop next{loop, loop->getHeader(), loop->getLoopLatch(), {}};
      if (!next.latch || loop->getExitingBlock() != next.latch)
        continue;
      for (PHINode &phi : next.header->phis())
        if (isSum(phi, *loop))
          next.sums.push_back(&phi);
      if (next.sums.empty())
        continue;
      // Zero stands for a number that is large or unknown.
      unsigned trips = evolution.getSmallConstantMaxTripCount(loop);
      if (trips == 0 || trips > blockTerms)
        found.push_back(next);
    }
  }
  llvm::for_each(found, addBlocks);
}

} // namespace

void blockLaneSums(llvm::Module &module) {
  llvm::TargetLibraryInfoImpl library(module.getTargetTriple());
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      blockSums(function, llvm::TargetLibraryInfo(library));
}

} // namespace mlir::shoal
