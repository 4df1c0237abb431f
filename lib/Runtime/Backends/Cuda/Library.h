/// \file
/// Opens one of NVIDIA's libraries at run time, and calls its functions with
/// the types that its header gives them.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_LIBRARY_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_LIBRARY_H

#include <string>

namespace shoal::runtime {

/// Stays loaded until the process ends.
class Library {
public:
  /// `remedy` ends the message if the file or a function is missing.
  Library(const char *file, const char *remedy);

  void *find(const char *symbol) const;
  [[noreturn]] void failVersion(const std::string &expected,
                                const std::string &found) const;

private:
  const char *file, *remedy;
  void *handle;
};

/// Fails unless `result` is a success. Each library defines it for its type.
template <typename Result>
void check(Result result, const char *function);

template <typename Signature>
struct Function;

template <typename Result, typename... Arguments>
struct Function<Result(Arguments...)> {
  Function(const Library &library, const char *name)
      : name(name),
        unchecked(reinterpret_cast<decltype(unchecked)>(library.find(name))) {}

  void operator()(Arguments... arguments) const {
    check(unchecked(arguments...), name);
  }

  const char *name;
  Result (*unchecked)(Arguments...);
};

/// Declares a member that is looked up in the member `library`. The headers
/// define many names as macros for versioned symbols, which this expands.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declarator
#define SHOAL_FUNCTION(name)                                                   \
  Function<decltype(::name)> name { library, SHOAL_QUOTE(name) }
// NOLINTEND(bugprone-macro-parentheses)
#define SHOAL_QUOTE(name) #name

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_LIBRARY_H
