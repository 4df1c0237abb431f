/// \file
/// A compiled program, in memory and as a file.

#ifndef SHOAL_RUNTIME_IMAGE_H
#define SHOAL_RUNTIME_IMAGE_H

#include "shoal/Runtime/Image/Report.h"
#include "shoal/Runtime/Image/Signature.h"

namespace shoal::runtime {

constexpr int64_t maxReplicas = 65536;
/// Every buffer, the pool and each temporary in it start at a multiple of this.
constexpr int64_t bufferAlignment = 256;

/// A place where the program calls a C function of the user's.
struct External {
  struct Buffer {
    const ElementType *type = nullptr;
    std::vector<int64_t> shape;
  };

  std::string symbol;
  std::string location;
  /// The first `inputs` are read, and the rest written.
  std::vector<Buffer> buffers;
  int64_t inputs = 0;
  /// What a failed `cf.assert` says.
  std::optional<std::string> message = {};
};

/// What stays of a program when it is written for another mesh.
struct ModelFingerprint {
  /// Of its arithmetic, without shapes, groups or constants. It is empty in the
  /// files of older releases.
  std::string digest;
  /// One for each use: a number, or "COUNT:DIGEST" for a table of them.
  std::vector<std::string> constants;
};

/// All that the runtime must know about the code.
struct Manifest {
  int64_t replicas = 1;
  std::string backend = "threads";
  /// The processor that the code was compiled for, and the features that it
  /// may use, as LLVM names them: "x86-64-v3" and {"avx2", "fma", ...}.
  std::string cpu;
  std::vector<std::string> cpuFeatures;
  int64_t poolBytes = 0;
  Signature signature;
  std::vector<Groups> communicators;
  std::vector<External> externals;
  Report report;
  /// A digest of the program as it was written, whatever the options were.
  std::string sourceDigest;
  /// Stored under the key "outline".
  ModelFingerprint model;
};

struct Image {
  Manifest manifest;
  /// An ELF shared object that exports a `ShoalEntry`.
  std::string code;
};

/// Returns the bytes of a compiled file.
std::string serialize(const Image &image);

/// Parses the bytes of a compiled file. Fails if they are something else, are
/// damaged or have a newer format.
Image deserialize(std::string_view bytes);

/// Reads and parses a compiled file. An error names `path`.
Image readImage(const std::string &path);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_H
