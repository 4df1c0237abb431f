/// \file
/// `GroupAttr`: its spellings, and the groups that they stand for.

#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Image.h"

#include "mlir/IR/DialectImplementation.h"

namespace mlir::shoal {

using Groups = runtime::Groups;

GroupAttr GroupAttr::all(MLIRContext *context) {
  return get(context, GroupForm::All, 1, 1, {});
}

GroupAttr GroupAttr::none(MLIRContext *context) {
  return get(context, GroupForm::None, 1, 1, {});
}

static ParseResult parseListed(AsmParser &parser,
                               SmallVectorImpl<DenseI64ArrayAttr> &listed) {
  auto square = AsmParser::Delimiter::Square;
  return parser.parseCommaSeparatedList(square, [&]() -> ParseResult {
    SmallVector<int64_t> members;
    if (parser.parseCommaSeparatedList(square, [&] {
          return parser.parseInteger(members.emplace_back());
        }))
      return failure();
    listed.push_back(DenseI64ArrayAttr::get(parser.getContext(), members));
    return success();
  });
}

Attribute GroupAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  GroupForm form = GroupForm::Listed;
  int64_t stride = 1, size = 1;
  SmallVector<DenseI64ArrayAttr> listed;
  auto parseBody = [&]() -> ParseResult {
    StringRef word;
    if (parser.parseOptionalKeyword(&word))
      return parseListed(parser, listed);
    if (word == "all" || word == "none") {
      form = word == "all" ? GroupForm::All : GroupForm::None;
      return success();
    }
    if (word == "consecutive" || word == "orthogonal") {
      form =
          word == "orthogonal" ? GroupForm::Orthogonal : GroupForm::Consecutive;
      return parser.parseInteger(size);
    }
    if (word != "stride")
      return parser.emitError(loc)
             << "expected 'all', 'none', 'consecutive', 'orthogonal', 'stride' "
                "or a list of groups, but got '"
             << word << "'";
    form = GroupForm::Strided;
    return failure(parser.parseInteger(stride) || parser.parseComma() ||
                   parser.parseKeyword("size") || parser.parseInteger(size));
  };
  if (parser.parseLess() || parseBody() || parser.parseGreater())
    return {};
  return parser.getChecked<GroupAttr>(loc, parser.getContext(), form, stride,
                                      size, ArrayRef(listed));
}

void GroupAttr::print(AsmPrinter &printer) const {
  printer << '<';
  switch (getForm()) {
  case GroupForm::All:
    printer << "all";
    break;
  case GroupForm::None:
    printer << "none";
    break;
  case GroupForm::Consecutive:
    printer << "consecutive " << getSize();
    break;
  case GroupForm::Orthogonal:
    printer << "orthogonal " << getSize();
    break;
  case GroupForm::Strided:
    printer << "stride " << getStride() << ", size " << getSize();
    break;
  case GroupForm::Listed:
    printer << '[';
    llvm::interleaveComma(getListed(), printer, [&](DenseI64ArrayAttr members) {
      members.print(printer);
    });
    printer << ']';
  }
  printer << '>';
}

LogicalResult GroupAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                GroupForm form, int64_t stride, int64_t size,
                                ArrayRef<DenseI64ArrayAttr> listed) {
  for (auto [what, value] : {std::pair{"size", size}, {"stride", stride}})
    if (value < 1 || value > runtime::maxReplicas)
      return emitError() << "expected a group " << what << " from 1 to "
                         << runtime::maxReplicas << ", but got " << value;
  if (form == GroupForm::Listed && listed.empty())
    return emitError() << "expected at least one group, but got an empty list";

  SmallVector<int64_t> ids;
  for (DenseI64ArrayAttr members : listed) {
    if (members.empty())
      return emitError() << "expected groups of at least one replica, but got "
                            "a group of size 0";
    llvm::append_range(ids, members.asArrayRef());
  }
  llvm::sort(ids);
  for (int64_t expected = 0; int64_t id : ids) {
    if (id < 0)
      return emitError() << "expected replica ids from 0, but got " << id;
    if (id != expected)
      return emitError() << "expected each replica exactly once, but replica "
                         << std::min(id, expected) << " is listed "
                         << (id < expected ? "twice" : "in no group");
    ++expected;
  }
  return success();
}

LogicalResult
GroupAttr::verifyFor(int64_t replicas,
                     function_ref<InFlightDiagnostic()> emitError) const {
  if (getForm() != GroupForm::Listed) {
    if (replicas % (getStride() * getSize()) == 0)
      return success();
    return emitError() << "expected "
                       << (getStride() == 1 ? "a group size"
                                            : "a product of stride and size")
                       << " that divides " << replicas << " replicas, but got "
                       << getStride() * getSize();
  }
  int64_t named = 0;
  for (DenseI64ArrayAttr members : getListed())
    named += members.size();
  if (named == replicas)
    return success();
  return emitError() << "expected each of " << replicas
                     << " replicas exactly once, but replica "
                     << std::min(named, replicas)
                     << (named < replicas ? " is listed in no group"
                                          : " is listed and does not exist");
}

static auto getSizes(ArrayRef<DenseI64ArrayAttr> listed) {
  return llvm::map_range(
      listed, [](DenseI64ArrayAttr members) { return members.size(); });
}

std::optional<int64_t>
GroupAttr::getSmallestSize(std::optional<int64_t> replicas) const {
  if (getForm() == GroupForm::Listed)
    return *llvm::min_element(getSizes(getListed()));
  return getForm() == GroupForm::All ? replicas : getSize();
}

int64_t GroupAttr::getLargestSize(int64_t replicas) const {
  if (getForm() == GroupForm::Listed)
    return *llvm::max_element(getSizes(getListed()));
  return getForm() == GroupForm::All ? replicas : getSize();
}

bool GroupAttr::isRagged() const {
  return !llvm::all_equal(getSizes(getListed()));
}

std::optional<int64_t> GroupAttr::getStrideFor(int64_t replicas) const {
  if (getForm() == GroupForm::Listed)
    return std::nullopt;
  return getForm() == GroupForm::Orthogonal ? replicas / getSize()
                                            : getStride();
}

static Groups getStridedGroups(int64_t replicas, int64_t stride, int64_t size) {
  Groups groups(replicas / size);
  for (int32_t id = 0; id < replicas; ++id)
    groups[id / (stride * size) * stride + id % stride].push_back(id);
  return groups;
}

/// The groups by their lowest members.
static SmallVector<DenseI64ArrayAttr>
sortGroups(ArrayRef<DenseI64ArrayAttr> listed) {
  auto keyed = llvm::map_to_vector(listed, [](DenseI64ArrayAttr members) {
    return std::pair(*llvm::min_element(members.asArrayRef()), members);
  });
  if (!llvm::is_sorted(keyed, llvm::less_first()))
    llvm::sort(keyed, llvm::less_first());
  return llvm::to_vector(llvm::make_second_range(keyed));
}

Groups GroupAttr::getGroups(int64_t replicas) const {
  if (std::optional<int64_t> stride = getStrideFor(replicas))
    return getStridedGroups(replicas, *stride, getLargestSize(replicas));
  Groups groups;
  for (ArrayRef<int64_t> members : sortGroups(getListed()))
    groups.emplace_back(members.begin(), members.end());
  return groups;
}

/// Returns the shortest spelling of strided groups.
static GroupAttr spellStrided(MLIRContext *context, int64_t replicas,
                              int64_t stride, int64_t size) {
  if (size == 1)
    return GroupAttr::none(context);
  if (size == replicas)
    return GroupAttr::all(context);
  if (stride == 1)
    return GroupAttr::get(context, GroupForm::Consecutive, 1, size, {});
  if (stride * size == replicas)
    return GroupAttr::get(context, GroupForm::Orthogonal, 1, size, {});
  return GroupAttr::get(context, GroupForm::Strided, stride, size, {});
}

/// Every fold of an op asks this, so a list that is canonical is only read.
GroupAttr GroupAttr::getCanonical(int64_t replicas) const {
  if (std::optional<int64_t> stride = getStrideFor(replicas))
    return spellStrided(getContext(), replicas, *stride,
                        getLargestSize(replicas));

  SmallVector<DenseI64ArrayAttr> listed = sortGroups(getListed());
  ArrayRef<int64_t> first = listed.front();
  int64_t size = std::ssize(first), stride = size > 1 ? first[1] - first[0] : 1;
  auto isStrided = [&](ArrayRef<int64_t> members) {
    return std::ssize(members) == size && members[0] / stride % size == 0 &&
           llvm::all_of(llvm::seq(size), [&](int64_t rank) {
             return members[rank] == members[0] + rank * stride;
           });
  };
  if (stride > 0 && replicas % (stride * size) == 0 &&
      llvm::all_of(listed, isStrided))
    return spellStrided(getContext(), replicas, stride, size);
  if (getListed() == ArrayRef(listed))
    return *this;
  return get(getContext(), GroupForm::Listed, 1, 1, listed);
}

} // namespace mlir::shoal
