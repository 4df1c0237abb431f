/// \file
/// The compiler's C interface: from MLIR text or bytecode to a compiled file.
/// It needs none of LLVM's headers. See `docs/guide/embedding-the-compiler.md`.

#ifndef SHOAL_CAPI_COMPILER_H
#define SHOAL_CAPI_COMPILER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The outcome of compiling one program. It owns all that is read from it.
struct ShoalCompilation;

/// Compiles the `size` bytes of `source`, which diagnostics call `name`.
/// `flags` is null, or ends with null, and holds words of `shoal-compile`'s
/// command line, such as "--replicas=4". Several threads may compile at once.
/// Returns a compilation even if the program or a flag is refused.
struct ShoalCompilation *shoalCompile(const char *source, size_t size,
                                      const char *name,
                                      const char *const *flags);
/// Takes null too.
void shoalFreeCompilation(struct ShoalCompilation *compilation);

/// Returns the errors, warnings and remarks as the tools print them, or "".
const char *shoalDiagnostics(const struct ShoalCompilation *compilation);

/// Returns the contents of the compiled file, for `shoalOpenBytes` or a disk,
/// and sets `*size`. Returns null if compiling failed.
const char *shoalCompiledFile(struct ShoalCompilation *compilation,
                              size_t *size);

/// Returns one of the flags, counting from 0, or null after the last. A flag
/// that takes a value ends with "=".
const char *shoalCompileFlag(size_t index);

/// Returns a text that changes with the compiler's build and with the
/// processor, to be part of the key of a cache of compiled files.
const char *shoalCompilerIdentity(void);

#ifdef __cplusplus
}
#endif

#endif // SHOAL_CAPI_COMPILER_H
