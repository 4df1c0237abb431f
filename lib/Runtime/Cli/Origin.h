/// \file
/// Which program has saved a checkpoint.

#ifndef SHOAL_RUNTIME_CLI_ORIGIN_H
#define SHOAL_RUNTIME_CLI_ORIGIN_H

#include "Runtime/Formats/Safetensors.h"
#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// Returns the metadata by which a checkpoint knows the program.
SafetensorsMetadata describeOrigin(const Manifest &manifest);

/// Whether two such descriptions are of one program, or of one model as it is
/// written for two meshes.
bool isSameModel(SafetensorsMetadata saved, SafetensorsMetadata own);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_ORIGIN_H
