/// \file
/// An open file, whose failures are `Error`s that name it.

#ifndef SHOAL_SUPPORT_DESCRIPTOR_H
#define SHOAL_SUPPORT_DESCRIPTOR_H

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace shoal::runtime {

/// Fails with `what`, followed by the system's words for `code`.
[[noreturn]] void failSystem(const std::string &what, int code = errno);

class Descriptor {
public:
  /// Takes over what a call such as `open` returned. Every error, that call's
  /// included, starts with `context`: "cannot write 'y.npy'".
  Descriptor(int number, const std::string &context);
  Descriptor(Descriptor &&other) noexcept
      : number(std::exchange(other.number, -1)),
        context(std::move(other.context)) {}
  ~Descriptor();

  static Descriptor open(const std::string &path, int flags,
                         const std::string &context);
  /// Makes a file with no name in the folder for temporary files.
  static Descriptor scratch();

  int get() const { return number; }
  int release() { return std::exchange(number, -1); }

  /// Returns the next bytes, which lie in `buffer`; none at the end.
  std::string_view readSome(std::string &buffer) const;
  void write(std::string_view bytes) const;
  /// Claims disk space for the first `bytes` bytes.
  void reserve(int64_t bytes) const;
  /// Some file systems report a failed write only here.
  void close();
  [[noreturn]] void fail(int code = errno) const { failSystem(context, code); }

private:
  int number;
  std::string context;
};

/// Reads a file or a pipe to its end, or until it has `enough` bytes.
std::string readFile(const std::string &path, size_t enough,
                     const std::string &context);

/// Returns $TMPDIR, or "/tmp".
std::string temporaryFolder();

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_DESCRIPTOR_H
