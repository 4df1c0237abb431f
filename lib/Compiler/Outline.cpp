#include "Outline.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace mlir::shoal {
namespace {

/// What is known of a value.
struct Term {
  /// Of how it is computed. It is 0 for a constant, and for a position: an
  /// integer that depends on no argument.
  uint64_t digest = 0;
  Attribute constant = {};
};

/// Checkpoints store what comes of this, so it must be the same in every build.
template <typename... Parts>
uint64_t mix(const Parts &...parts) {
  SmallString<128> text;
  llvm::raw_svector_ostream stream(text);
  ((stream << parts << ' '), ...);
  return llvm::xxh3_64bits(text) | 1;
}

std::string spellConstant(Attribute constant) {
  if (auto table = dyn_cast<DenseElementsAttr>(constant)) {
    if (!table.isSplat()) {
      ArrayRef<char> bytes = table.getRawData();
      return llvm::formatv(
          "{0}:{1:x-}", table.size(),
          llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())));
    }
    constant = table.getSplatValue<Attribute>();
  }
  if (auto number = dyn_cast<IntegerAttr>(constant))
    return llvm::toString(number.getValue(), /*Radix=*/10, /*Signed=*/true);
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (auto number = dyn_cast<FloatAttr>(constant))
    stream << llvm::format("%.17g", number.getValueAsDouble());
  else if (isa<ArrayAttr>(constant))
    stream << "1:" << mix(constant);
  else
    stream << "0:";
  return text;
}

/// Adds the attributes that choose what `op` computes, rather than where.
uint64_t mixChoices(Operation *op) {
  uint64_t digest = mix(op->getName());
  bool isArithmetic = llvm::is_contained({"arith", "math", "complex"},
                                         op->getName().getDialectNamespace());
  for (NamedAttribute attribute : op->getAttrs())
    if (isArithmetic ? attribute.getName() == "predicate"
                     : isa<KindAttr, SymbolRefAttr>(attribute.getValue()))
      digest = mix(digest, attribute.getValue());
  for (Type type : op->getResultTypes())
    digest = mix(digest, getElementTypeOrSelf(type));
  return digest;
}

/// Whether `op` only rearranges its one operand that is data, or masks it.
bool onlyArranges(Operation *op, Term condition) {
  if (isa<arith::SelectOp>(op))
    return condition.digest == 0;
  if (isa<AllReduceOp, ReduceScatterOp>(op))
    return llvm::any_of(op->getAttrs(), [](NamedAttribute attribute) {
      auto kind = dyn_cast<KindAttr>(attribute.getValue());
      return kind && kind.getValue() == Kind::Add;
    });
  return op->getName().getDialectNamespace() == "tensor" ||
         isa<SliceOp, AllGatherOp, VaryOp, AssumeSharedOp>(op);
}

class Outliner {
public:
  void addFunction(func::FuncOp function) {
    SmallVector<Term> arguments;
    for (BlockArgument argument : function.getArguments())
      arguments.push_back(
          {mix(argument.getArgNumber(), getElementTypeOrSelf(argument))});
    digest = mix(digest, function.getName());
    for (Block &block : function.getBody()) {
      // This changes `digest` too.
      SmallVector<Term> results = follow(block, arguments);
      digest = use(digest, results);
    }
  }

  uint64_t digest = 0;
  std::vector<std::string> constants;

private:
  SmallVector<Term> find(ValueRange values) const {
    return llvm::map_to_vector(
        values, [&](Value value) { return terms.lookup(value); });
  }

  /// Mixes `operands` into `seed`, and lists those that are constants.
  uint64_t use(uint64_t seed, ArrayRef<Term> operands) {
    for (const Term &operand : operands) {
      seed = mix(seed, operand.digest);
      if (!operand.constant)
        continue;
      std::string &text = spellings[operand.constant];
      if (text.empty())
        text = spellConstant(operand.constant);
      constants.push_back(text);
    }
    return seed;
  }

  /// Returns what the block yields.
  SmallVector<Term> follow(Block &block, ArrayRef<Term> arguments) {
    for (auto [argument, term] : llvm::zip(block.getArguments(), arguments))
      terms[argument] = term;
    for (Operation &op : block.without_terminator()) {
      SmallVector<Term> results = evaluate(&op);
      for (auto [result, term] : llvm::zip(op.getResults(), results))
        terms[result] = term;
      // An op without results is there for its effect.
      if (op.getNumResults() == 0)
        digest = use(digest, results);
    }
    return block.mightHaveTerminator() ? find(block.back().getOperands())
                                       : SmallVector<Term>();
  }

  SmallVector<Term> evaluateLoops(linalg::LinalgOp op) {
    SmallVector<Term> operands;
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
      Term &term = operands.emplace_back(terms.lookup(operand->get()));
      // A dimension of 1 may be broadcast or not, so other maps vary.
      AffineMap map = op.getMatchingIndexingMap(operand);
      bool matters = op.getNumReductionLoops() > 0 ||
                     (map.isPermutation() && !map.isIdentity());
      if (matters && term.digest != 0)
        term.digest = mix(term.digest, map);
    }
    return follow(*op.getBlock(), operands);
  }

  SmallVector<Term> evaluate(Operation *op) {
    if (Attribute constant; matchPattern(op, m_Constant(&constant)))
      return {{0, op->getResult(0).getType().isIndex() ? nullptr : constant}};
    if (auto loops = dyn_cast<linalg::LinalgOp>(op))
      return evaluateLoops(loops);

    SmallVector<Term> operands = find(op->getOperands());
    auto data = llvm::filter_to_vector(
        operands, [](const Term &term) { return term.digest != 0; });
    if (op->getNumResults() == 1 && data.size() <= 1 && !operands.empty() &&
        onlyArranges(op, operands.front()))
      return {!data.empty()          ? data.front()
              : operands.size() == 1 ? operands.front()
                                     : Term()};
    auto isInteger = [](Type type) {
      return getElementTypeOrSelf(type).isIntOrIndex();
    };
    if (data.empty() && op->getNumRegions() == 0 && !isa<CallOpInterface>(op) &&
        (operands.empty() || llvm::all_of(op->getResultTypes(), isInteger)))
      return {};

    uint64_t own = use(mixChoices(op), operands);
    auto number = [&](size_t count) {
      return llvm::map_to_vector(llvm::seq(count),
                                 [&](size_t i) { return Term{mix(own, i)}; });
    };
    for (Region &region : op->getRegions())
      for (Block &block : region)
        own = use(own, follow(block, number(block.getNumArguments())));
    return number(std::max(op->getNumResults(), 1U));
  }

  DenseMap<Value, Term> terms;
  DenseMap<Attribute, std::string> spellings;
};

} // namespace

runtime::Outline outline(ModuleOp module, StringRef entry) {
  Outliner outliner;
  outliner.digest = mix(entry);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    outliner.addFunction(function);
  return {llvm::utohexstr(outliner.digest, /*LowerCase=*/true),
          std::move(outliner.constants)};
}

} // namespace mlir::shoal
