#include "ScalarBuilder.h"
#include "Target/Pointers.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LOWERBUFFERSPASS
#include "shoal/Target/Passes.h.inc"

/// The address `bytes` times `count` after `pointer`.
static Value advance(ScalarBuilder &b, Value pointer, int64_t bytes,
                     OpFoldResult count) {
  std::optional<int64_t> known = getConstantIntValue(count);
  if (bytes == 0 || known == 0)
    return pointer;
  Type i64 = b.getI64Type();
  Value index = known ? b.integer(i64, *known)
                      : b.make<arith::IndexCastOp>(i64, cast<Value>(count));
  Type step = b.getI8Type();
  if (bytes > 1)
    step = LLVM::LLVMArrayType::get(step, bytes);
  return LLVM::GEPOp::create(b, pointer.getType(), step, pointer, index,
                             LLVM::GEPNoWrapFlags::inbounds);
}

template <typename From, typename To>
static bool isCast(Operation *op) {
  return isa_and_present<UnrealizedConversionCastOp>(op) &&
         op->getNumOperands() == 1 && isa<From>(op->getOperand(0).getType()) &&
         op->getNumResults() == 1 && isa<To>(op->getResult(0).getType());
}

/// Returns null unless `buffer` goes back to a pointer.
static Value getAddress(ScalarBuilder &b, Value buffer,
                        ValueRange indices = {}) {
  auto type = cast<MemRefType>(buffer.getType());
  // A scalar of any width may wait in a 0-D memref for a kernel.
  bool holdsScalar = type.getRank() == 0 && type.getLayout().isIdentity() &&
                     host::isScalar(type.getElementType());
  if (!isBuffer(type) && !holdsScalar)
    return {};
  SmallVector<Value> offsets;
  while (isView(buffer.getDefiningOp())) {
    offsets.push_back(buffer.getDefiningOp()->getOperand(1));
    buffer = buffer.getDefiningOp()->getOperand(0);
  }
  Operation *root = buffer.getDefiningOp();
  if (!isCast<LLVM::LLVMPointerType, MemRefType>(root))
    return {};
  Value address = root->getOperand(0);
  for (Value offset : llvm::reverse(offsets))
    address = advance(b, address, 1, offset);
  for (auto [index, stride] : llvm::zip(indices, getStrides(type)))
    address = advance(b, address,
                      stride * getElementBytes(type.getElementType()), index);
  return address;
}

/// LLVM loads and stores a real scalar as this type.
static Type getStorageType(Type type) {
  if (isa<Float16Type, Float32Type, Float64Type>(type))
    return type;
  return IntegerType::get(type.getContext(), 8 * getElementBytes(type));
}

static Value convert(ScalarBuilder &b, Value value, Type to) {
  Type from = value.getType();
  if (from == to)
    return value;
  if (from.isIndex() || to.isIndex())
    return b.make<arith::IndexCastOp>(to, value);
  if (from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return b.make<arith::ExtUIOp>(to, value);
  if (to.isInteger(1))
    return b.compare(ScalarBuilder::I::ne, value, b.integer(from, 0));
  if (from.getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth())
    return b.make<arith::TruncIOp>(to, value);
  return b.make<arith::BitcastOp>(to, value);
}

static Value getImaginaryAddress(ScalarBuilder &b, Value address, Type part) {
  return advance(b, address, getElementBytes(part), b.getIndexAttr(1));
}

static Value load(ScalarBuilder &b, Type type, Value address,
                  unsigned alignment = 0) {
  auto complex = dyn_cast<ComplexType>(type);
  if (!complex)
    return convert(
        b, LLVM::LoadOp::create(b, getStorageType(type), address, alignment),
        type);
  Type part = complex.getElementType();
  Value re = load(b, part, address, alignment);
  Value im = load(b, part, getImaginaryAddress(b, address, part));
  return b.make<complex::CreateOp>(type, re, im);
}

static void store(ScalarBuilder &b, Value value, Value address,
                  unsigned alignment = 0) {
  if (!isa<ComplexType>(value.getType())) {
    LLVM::StoreOp::create(b, convert(b, value, getStorageType(value.getType())),
                          address, alignment);
    return;
  }
  Value re = b.make<complex::ReOp>(value), im = b.make<complex::ImOp>(value);
  store(b, re, address, alignment);
  store(b, im, getImaginaryAddress(b, address, im.getType()));
}

/// Replaces `op` if it is one that needs an address.
static void lowerUse(Operation *op) {
  ScalarBuilder b(op->getLoc(), op);
  Value address;
  if (auto read = dyn_cast<memref::LoadOp>(op)) {
    address = getAddress(b, read.getMemRef(), read.getIndices());
    if (address)
      read.replaceAllUsesWith(
          load(b, read.getType(), address, read.getAlignment().value_or(0)));
  } else if (auto write = dyn_cast<memref::StoreOp>(op)) {
    address = getAddress(b, write.getMemRef(), write.getIndices());
    if (address)
      store(b, write.getValue(), address, write.getAlignment().value_or(0));
  } else if (isCast<MemRefType, LLVM::LLVMPointerType>(op)) {
    address = getAddress(b, op->getOperand(0));
    if (address)
      op->getResult(0).replaceAllUsesWith(address);
  }
  if (address)
    op->erase();
}

namespace {
struct LowerBuffersPass final : impl::LowerBuffersPassBase<LowerBuffersPass> {
  void runOnOperation() override {
    getOperation().walk(lowerUse);
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (isa<ViewOp, memref::ViewOp, UnrealizedConversionCastOp,
                  arith::ConstantOp>(op) &&
              op->use_empty())
            op->erase();
        });
  }
};
} // namespace
} // namespace mlir::shoal
