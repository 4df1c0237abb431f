/// \file
/// How compiled files name a place in the user's program.

#ifndef SHOAL_ANALYSIS_SOURCELOCATION_H
#define SHOAL_ANALYSIS_SOURCELOCATION_H

#include "mlir/IR/Location.h"

#include <string>

namespace mlir::shoal {

/// Returns "file:line:column" for the first place that `location` names. For an
/// inlined op that is its place in the callee.
inline std::string describeLocation(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "<unknown>";
  return (place.getFilename().getValue() + ":" + Twine(place.getLine()) + ":" +
          Twine(place.getColumn()))
      .str();
}

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_SOURCELOCATION_H
