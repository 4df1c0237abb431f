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
