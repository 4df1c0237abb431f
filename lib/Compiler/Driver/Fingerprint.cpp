#include "Fingerprint.h"
#include "shoal/Dialect/Shoal/GradOps.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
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
  /// Whether it is a position that depends on the replica's rank.
  bool isByRank = false;
  /// The latest sum that it comes from: its number, or one of those below.
  int sum = noSum;
  /// Its place in `Fingerprinter::nodes`; 0 for a constant or a position.
  size_t node = 0;

  static constexpr int noSum = -1, mean = 0;
};

/// An op that computes on data.
struct Node {
  SmallVector<size_t, 2> inputs;
  bool feedsSum = false;
};

/// One use of a constant.
struct Use {
  std::string text;
  size_t node = 0;
  int sum = Term::noSum;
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

std::optional<Kind> kindOf(Operation *op) {
  for (NamedAttribute attribute : op->getAttrs())
    if (auto kind = dyn_cast<KindAttr>(attribute.getValue()))
      return kind.getValue();
  return std::nullopt;
}

/// Whether a gradient's loss is a sum over replicas, with no divisor yet.
bool isOfPlainSum(GradOp op, SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  Operation *loss = callee.back().back().getOperand(0).getDefiningOp();
  return loss && kindOf(loss) == Kind::Add;
}

bool runsBackwards(AffineExpr index) {
  bool found = false;
  index.walk([&](AffineExpr part) {
    found |= part.getKind() == AffineExprKind::Mul &&
             cast<AffineBinaryOpExpr>(part).getRHS() == -1;
  });
  return found;
}

/// Whether `op` only rearranges its one operand that is data, or masks padding.
bool onlyArranges(Operation *op, Term condition) {
  if (isa<arith::SelectOp>(op))
    return condition.isByRank;
  if (isa<AllReduceOp, ReduceScatterOp>(op))
    return kindOf(op) == Kind::Add;
  return op->getName().getDialectNamespace() == "tensor" ||
         isa<SliceOp, AllGatherOp, VaryOp, AssumeSharedOp>(op);
}

class Fingerprinter {
public:
  void addFunction(func::FuncOp function, bool isEntry) {
    SmallVector<Term> arguments;
    for (BlockArgument argument : function.getArguments())
      arguments.push_back(
          {mix(argument.getArgNumber(), getElementTypeOrSelf(argument))});
    digest = mix(digest, function.getName());
    for (Block &block : function.getBody()) {
      // This changes `digest` too.
      SmallVector<Term> results = follow(block, arguments);
      digest = use(digest, results);
      if (!isEntry)
        feedSum(results);
    }
  }

  /// A constant on the way to a sum may be a mean's divisor. So may one that
  /// comes after a sum, which gets "@" and that sum's number.
  std::vector<std::string> spellConstants() {
    for (const Node &node : llvm::reverse(nodes))
      for (size_t input : node.inputs)
        nodes[input].feedsSum |= node.feedsSum;
    std::vector<std::string> texts;
    texts.reserve(uses.size());
    for (const Use &use : uses)
      texts.push_back(use.node == 0 || nodes[use.node].feedsSum
                          ? use.text
                          : use.text + "@" + std::to_string(use.sum));
    return texts;
  }

  uint64_t digest = 0;

private:
  SmallVector<Term> find(ValueRange values) const {
    return llvm::map_to_vector(
        values, [&](Value value) { return terms.lookup(value); });
  }

  /// Mixes `operands` into `seed`, and lists those that are constants.
  uint64_t use(uint64_t seed, ArrayRef<Term> operands, Term result = {}) {
    for (const Term &operand : operands) {
      seed = mix(seed, operand.digest);
      if (!operand.constant)
        continue;
      std::string &text = spellings[operand.constant];
      if (text.empty())
        text = spellConstant(operand.constant);
      uses.push_back({text, result.node, result.sum});
    }
    return seed;
  }

  void feedSum(ArrayRef<Term> operands) {
    for (const Term &operand : operands)
      nodes[operand.node].feedsSum = true;
  }

  /// Notes what `op` sums up, if anything, and returns its results' `sum`.
  int noteSum(Operation *op, ArrayRef<Term> data) {
    auto loops = dyn_cast<linalg::LinalgOp>(op);
    bool sums = loops ? loops.getNumReductionLoops() > 0
                      : kindOf(op) || op->getNumRegions() > 0 ||
                            isa<SymbolUserOpInterface>(op);
    // A ratio of two values, such as Adam's update, needs no divisor.
    if (isa<arith::DivFOp>(op) && data.size() == 2 &&
        data[1].sum != Term::noSum)
      return Term::noSum;
    if (!sums) {
      int latest = Term::noSum;
      for (const Term &operand : data)
        latest = std::max(latest, operand.sum);
      return latest;
    }
    feedSum(data);
    if (auto grad = dyn_cast<GradOp>(op); grad && !isOfPlainSum(grad, symbols))
      return Term::noSum;
    return kindOf(op) == Kind::Mean ? Term::mean : ++sumCount;
  }

  /// The same place in a dimension of the same size is the same model's.
  void noteOffsets(tensor::ExtractSliceOp op) {
    for (auto [size, offset] :
         llvm::zip(op.getSourceType().getShape(), op.getStaticOffsets()))
      if (offset > 0)
        uses.push_back({llvm::formatv("{0}:{1}", size, offset)});
  }

  /// Returns what the block yields.
  SmallVector<Term> follow(Block &block, ArrayRef<Term> arguments) {
    for (auto [argument, term] : llvm::zip(block.getArguments(), arguments))
      terms[argument] = term;
    for (Operation &op : block.without_terminator()) {
      SmallVector<Term> results = evaluate(&op);
      for (auto [result, term] : llvm::zip(op.getResults(), results))
        terms[result] = term;
      // An op without results is there for its effect, which cannot be
      // followed.
      if (op.getNumResults() == 0) {
        digest = use(digest, results);
        feedSum(results);
      }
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
      for (auto [dim, index] : llvm::enumerate(map.getResults()))
        if (term.digest != 0 && runsBackwards(index))
          term.digest = mix(term.digest, "reversed", dim);
      bool matters = op.getNumReductionLoops() > 0 ||
                     (map.isPermutation() && !map.isIdentity());
      if (matters && term.digest != 0)
        term.digest = mix(term.digest, map);
    }
    SmallVector<Term> results = follow(*op.getBlock(), operands);
    if (op.getNumReductionLoops() > 0)
      for (Term &result : results)
        result.sum = noteSum(op, result);
    return results;
  }

  SmallVector<Term> evaluate(Operation *op) {
    if (Attribute constant; matchPattern(op, m_Constant(&constant)))
      return {{0, op->getResult(0).getType().isIndex() ? nullptr : constant}};
    if (auto loops = dyn_cast<linalg::LinalgOp>(op))
      return evaluateLoops(loops);

    SmallVector<Term> operands = find(op->getOperands());
    auto data = llvm::filter_to_vector(
        operands, [](const Term &term) { return term.digest != 0; });
    Term position{.isByRank = isa<RankOp, SliceOp>(op) ||
                              llvm::any_of(operands, [](const Term &term) {
                                return term.isByRank;
                              })};
    if (op->getNumResults() == 1 && data.size() <= 1 && !operands.empty() &&
        onlyArranges(op, operands.front())) {
      if (data.empty()) {
        if (operands.size() == 1 || isa<tensor::ReshapeOp>(op))
          position.constant = operands.front().constant;
        return {position};
      }
      if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
        noteOffsets(slice);
      data.front().sum = noteSum(op, data);
      return data;
    }
    auto isInteger = [](Type type) {
      return getElementTypeOrSelf(type).isIntOrIndex();
    };
    if (data.empty() && op->getNumRegions() == 0 && !isa<CallOpInterface>(op) &&
        (operands.empty() || llvm::all_of(op->getResultTypes(), isInteger)))
      return SmallVector<Term>(op->getNumResults(), position);

    Term result{.sum = noteSum(op, data), .node = nodes.size()};
    // Arithmetic on constants alone may be that of a divisor.
    nodes.push_back({llvm::map_to_vector<2>(
                         data, [](const Term &term) { return term.node; }),
                     data.empty()});
    bool mayDivide = isa<arith::MulFOp>(op) ||
                     (isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp,
                          arith::FloorDivSIOp>(op) &&
                      !operands[0].constant);
    uint64_t own = use(mixChoices(op), operands,
                       mayDivide ? result : Term{.node = result.node});
    auto number = [&](size_t count) {
      return llvm::map_to_vector(llvm::seq(count), [&](size_t i) {
        result.digest = mix(own, i);
        return result;
      });
    };
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        SmallVector<Term> yielded =
            follow(block, number(block.getNumArguments()));
        feedSum(yielded);
        own = use(own, yielded);
      }
    return number(std::max(op->getNumResults(), 1U));
  }

  DenseMap<Value, Term> terms;
  DenseMap<Attribute, std::string> spellings;
  std::vector<Node> nodes{1};
  std::vector<Use> uses;
  int sumCount = 0;
  SymbolTableCollection symbols;
};

} // namespace

runtime::ModelFingerprint fingerprintModel(ModuleOp module, StringRef entry) {
  Fingerprinter fingerprinter;
  fingerprinter.digest = mix(entry);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    fingerprinter.addFunction(function, function.getName() == entry);
  return {llvm::utohexstr(fingerprinter.digest, /*LowerCase=*/true),
          fingerprinter.spellConstants()};
}

} // namespace mlir::shoal
