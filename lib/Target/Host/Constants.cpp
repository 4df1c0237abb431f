#include "Constants.h"
#include "shoal/Dialect/Shoal/Types.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::shoal {

/// Code reaches data by 32-bit distances, so an image stays well below 2 GiB.
constexpr int64_t maxConstantBytes = int64_t(3) << 29;

static std::string readBytes(DenseElementsAttr value) {
  std::string bytes;
  if (value.getElementType().isInteger(1)) {
    llvm::append_range(bytes, value.getValues<bool>());
    return bytes;
  }
  ArrayRef<char> raw = value.getRawData();
  for (int64_t i = value.isSplat() ? value.size() : 1; i > 0; --i)
    bytes.append(raw.data(), raw.size());
  return bytes;
}

static FailureOr<std::string> readBytes(memref::GlobalOp global) {
  Attribute value = global.getConstantInitValue();
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value))
    return readBytes(dense);
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  if (!resource)
    return global.emitOpError()
           << "expected a constant with a dense or dense_resource value";
  ArrayRef<char> data = resource.getData();
  if (int64_t(data.size()) != getBytes(global.getType()))
    return global.emitOpError()
           << "expected " << getBytes(global.getType())
           << " bytes in the resource '" << resource.getRawHandle().getKey()
           << "', but got " << data.size();
  return std::string(data.begin(), data.end());
}

FailureOr<std::string> ConstantReader::read(memref::GlobalOp global) {
  if (!isContiguous(global.getType()))
    return global.emitOpError()
           << "expected a contiguous buffer, but got " << global.getType();
  total += getBytes(global.getType());
  if (total > maxConstantBytes)
    return global.emitOpError() << "expected at most " << maxConstantBytes
                                << " bytes of constants, but got " << total
                                << "; pass large tensors as arguments";
  return readBytes(global);
}

} // namespace mlir::shoal
