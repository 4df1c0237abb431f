/// \file
/// The C interface, in `libshoal.so`: runs a compiled file on the caller's own
/// buffers. See `docs/guide/deployment.md`.
///
/// A function that fails returns null or -1, and `shoalLastError` says why. One
/// thread at a time may use a program.

#ifndef SHOAL_RUNTIME_PROGRAM_H
#define SHOAL_RUNTIME_PROGRAM_H

#include "shoal/Runtime/External.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ShoalProgram;

/// An argument or a result, as one replica holds it. The program owns it.
struct ShoalTensor {
  const char *name;
  struct ShoalTensorType type;
  /// It starts `offset` bytes into this buffer, in row-major order. State and
  /// its next value have the same place.
  int64_t buffer;
  int64_t offset;
};

/// This thread's latest failure. The text is valid until its next one.
const char *shoalLastError(void);

/// Reads a file that `shoal-compile` wrote. It touches no device.
struct ShoalProgram *shoalOpen(const char *path);
/// The same from the file's contents, which the caller may free afterwards.
struct ShoalProgram *shoalOpenBytes(const void *bytes, size_t size);
/// Takes null too.
void shoalClose(struct ShoalProgram *program);

int64_t shoalReplicas(const struct ShoalProgram *program);
int64_t shoalArgumentCount(const struct ShoalProgram *program);
int64_t shoalResultCount(const struct ShoalProgram *program);
const struct ShoalTensor *shoalArgument(const struct ShoalProgram *program,
                                        int64_t index);
const struct ShoalTensor *shoalResult(const struct ShoalProgram *program,
                                      int64_t index);
/// The buffers that each replica needs.
int64_t shoalBufferCount(const struct ShoalProgram *program);
int64_t shoalBufferBytes(const struct ShoalProgram *program, int64_t buffer);

/// Before `shoalPrepare`: sets "timeout", "threads", "devices" or "library",
/// with the value that the flag of that name takes in `shoal-exec`.
int shoalSetOption(struct ShoalProgram *program, const char *name,
                   const char *value);
/// Before `shoalPrepare`: provides a function that the program gives no body.
int shoalBind(struct ShoalProgram *program, const char *symbol,
              ShoalExternal function);

/// Loads the code and makes the threads, pools and communicators. The first
/// `shoalRun` does this if it has not been done.
int shoalPrepare(struct ShoalProgram *program);

/// Takes `steps` steps, and returns when every replica has finished. On GPUs it
/// first waits for the work queued in their primary contexts. Buffer b
/// of replica r is `buffers[r * shoalBufferCount(program) + b]`. Each is
/// aligned to 256 bytes, and lies on that replica's GPU if the program is for
/// GPUs. A buffer that holds a result overlaps no other. After a failed step
/// the results and the state are undefined, but the program can run again.
///
/// Under MPI there are only this process's buffers, as replica 0's. The call
/// fails if processes differ in an argument that they share. A failure is
/// final, and the buffers may be freed after it.
int shoalRun(struct ShoalProgram *program, void *const *buffers, int64_t steps);

#ifdef __cplusplus
}
#endif

#endif // SHOAL_RUNTIME_PROGRAM_H
