#include "Globals.h"

namespace mlir::shoal {

LLVM::GlobalOp Globals::add(Location loc, StringRef stem, Type type,
                            Attribute value) {
  OpBuilder b(loc.getContext());
  auto global = LLVM::GlobalOp::create(
      b, loc, type, /*isConstant=*/true, LLVM::Linkage::Private,
      (stem + "." + Twine(count++)).str(), value);
  symbols.insert(global);
  return global;
}

LLVM::GlobalOp Globals::addBytes(Location loc, StringRef stem,
                                 StringRef bytes) {
  Builder b(loc.getContext());
  return add(loc, stem, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
             b.getStringAttr(bytes));
}

LLVM::GlobalOp Globals::addWords(Location loc, StringRef stem,
                                 ArrayRef<int64_t> words) {
  Builder b(loc.getContext());
  return add(loc, stem, LLVM::LLVMArrayType::get(b.getI64Type(), words.size()),
             b.getI64TensorAttr(words));
}

LLVM::GlobalOp Globals::addRecord(Location loc, StringRef stem,
                                  ArrayRef<Field> fields) {
  ImplicitLocOpBuilder b(loc, loc.getContext());
  auto body = std::make_unique<Block>();
  b.setInsertionPointToStart(body.get());
  auto values = llvm::map_to_vector(fields, [&](const Field &field) -> Value {
    if (const auto *word = std::get_if<int64_t>(&field))
      return LLVM::ConstantOp::create(b, b.getI64Type(), *word);
    return LLVM::AddressOfOp::create(b, std::get<LLVM::GlobalOp>(field));
  });
  Type type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(ValueRange(values).getTypes()));
  Value record = LLVM::ZeroOp::create(b, type);
  for (auto [index, value] : llvm::enumerate(values))
    record = LLVM::InsertValueOp::create(b, record, value, int64_t(index));
  LLVM::ReturnOp::create(b, record);
  LLVM::GlobalOp global = add(loc, stem, type, {});
  global.getInitializerRegion().push_back(body.release());
  return global;
}

LLVM::GlobalOp Globals::addWordsAndText(Location loc, StringRef stem,
                                        ArrayRef<int64_t> words,
                                        StringRef text) {
  ImplicitLocOpBuilder b(loc, loc.getContext());
  LLVM::GlobalOp string = addBytes(loc, "text", text.str() + '\0');
  Type array = LLVM::LLVMArrayType::get(b.getI64Type(), words.size());
  Type type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), {array, b.getType<LLVM::LLVMPointerType>()});
  LLVM::GlobalOp global = add(loc, stem, type, {});

  b.createBlock(&global.getInitializerRegion());
  Value record = LLVM::ZeroOp::create(b, type);
  Value fields[] = {
      LLVM::ConstantOp::create(b, array, b.getI64TensorAttr(words)),
      LLVM::AddressOfOp::create(b, string)};
  for (auto [index, field] : llvm::enumerate(fields))
    record = LLVM::InsertValueOp::create(b, record, field, int64_t(index));
  LLVM::ReturnOp::create(b, record);
  return global;
}

} // namespace mlir::shoal
