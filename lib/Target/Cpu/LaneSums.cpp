#include "Target/Codegen.h"
#include "shoal/Analysis/Sums.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace mlir::shoal {
namespace {
using llvm::BasicBlock;
using llvm::Instruction;
using llvm::PHINode;

/// A loop that is left only at the end of an iteration.
struct LongLoop {
  const llvm::Loop *info;
  BasicBlock *before, *latch;
  llvm::Value *firstBlock;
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

/// Puts a loop over the blocks around the loop, and gives it the test for the
/// end. An iteration then costs no more than before.
void addBlocks(const LongLoop &loop) {
  BasicBlock *header = loop.info->getHeader();
  Instruction *test = loop.latch->getTerminator();
  BasicBlock *end = loop.latch->splitBasicBlock(test);
  BasicBlock *start =
      loop.before->splitBasicBlock(loop.before->getTerminator());
  test->replaceSuccessorWith(header, start);
  header->replacePhiUsesWith(end, loop.latch);
  loop.latch->getTerminator()->eraseFromParent();
  llvm::IRBuilder<> starting(start->getTerminator()), ending(test);
  auto carry = [&](llvm::Value *first, llvm::Value *next) {
    PHINode *phi = starting.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, loop.before);
    phi->addIncoming(next, end);
    return phi;
  };

  for (PHINode &phi : header->phis()) {
    llvm::Value *last = phi.getIncomingValueForBlock(loop.latch), *next = last;
    if (llvm::is_contained(loop.sums, &phi)) {
      llvm::Type *type = phi.getType()->getWithNewType(ending.getDoubleTy());
      llvm::Value *none = llvm::ConstantFP::getNegativeZero(type);
      PHINode *wide = carry(none, none);
      llvm::Value *sum =
          ending.CreateFAdd(wide, ending.CreateFPExt(last, type));
      wide->setIncomingValueForBlock(end, sum);
      last->replaceUsesWithIf(
          ending.CreateFPTrunc(sum, phi.getType()), [&](llvm::Use &use) {
            BasicBlock *block = cast<Instruction>(use.getUser())->getParent();
            return block != end && !loop.info->contains(block);
          });
      next = llvm::ConstantFP::getNegativeZero(phi.getType());
    }
    phi.setIncomingValueForBlock(
        start, carry(phi.getIncomingValueForBlock(start), next));
  }

  llvm::Type *count = loop.firstBlock->getType();
  llvm::IRBuilder<> top(&header->front()), counting(loop.latch);
  PHINode *room = top.CreatePHI(count, 2);
  llvm::Value *left =
      counting.CreateSub(room, llvm::ConstantInt::get(count, 1));
  room->addIncoming(
      carry(loop.firstBlock, llvm::ConstantInt::get(count, blockTerms)), start);
  room->addIncoming(left, loop.latch);
  counting.CreateCondBr(counting.CreateIsNull(left), end, header);
}

/// Builds, before the loop, the number of iterations that whole blocks leave
/// over, from 1 to `blockTerms`.
llvm::Value *countFirstBlock(const llvm::Loop &loop,
                             llvm::ScalarEvolution &evolution) {
  llvm::IRBuilder<> b(loop.getLoopPreheader()->getTerminator());
  llvm::Value *repeats =
      llvm::SCEVExpander(evolution, "")
          .expandCodeFor(evolution.getBackedgeTakenCount(&loop), nullptr,
                         b.GetInsertPoint());
  repeats = b.CreateZExtOrTrunc(repeats, b.getInt32Ty());
  return b.CreateAdd(b.CreateURem(repeats, b.getInt32(blockTerms)),
                     b.getInt32(1));
}

SmallVector<LongLoop> findLongLoops(llvm::Function &function,
                                    llvm::TargetLibraryInfo library,
                                    llvm::DominatorTree &dominators,
                                    llvm::LoopInfo &loops) {
  llvm::AssumptionCache assumptions(function);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators,
                                  loops);
  SmallVector<LongLoop> found;
  for (llvm::Loop *loop : loops.getLoopsInPreorder()) {
    BasicBlock *latch = loop->getLoopLatch();
    if (!latch || loop->getExitingBlock() != latch)
      continue;
    auto sums = llvm::filter_to_vector(
        llvm::make_pointer_range(loop->getHeader()->phis()),
        [&](PHINode *phi) { return isSum(*phi, *loop); });
    if (sums.empty() || !evolution.hasLoopInvariantBackedgeTakenCount(loop))
      continue;
    // Zero stands for a number that is large or unknown.
    unsigned tripCount = evolution.getSmallConstantMaxTripCount(loop);
    if (tripCount != 0 && tripCount <= blockTerms)
      continue;
    if (!loop->getLoopPreheader())
      llvm::InsertPreheaderForLoop(loop, &dominators, &loops, nullptr,
                                   /*PreserveLCSSA=*/false);
    found.push_back({loop,
                     loop->getLoopPreheader(),
                     latch,
                     countFirstBlock(*loop, evolution),
                     {sums.begin(), sums.end()}});
  }
  return found;
}

} // namespace

void blockLaneSums(llvm::Module &module) {
  llvm::TargetLibraryInfoImpl library(module.getTargetTriple());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    llvm::DominatorTree dominators(function);
    llvm::LoopInfo loops(dominators);
    SmallVector<LongLoop> found = findLongLoops(
        function, llvm::TargetLibraryInfo(library), dominators, loops);
    llvm::for_each(found, addBlocks);
  }
}

} // namespace mlir::shoal
