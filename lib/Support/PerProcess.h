/// \file
/// State that all threads share, in a process that may fork.

#ifndef SHOAL_SUPPORT_PERPROCESS_H
#define SHOAL_SUPPORT_PERPROCESS_H

#include <pthread.h>

namespace shoal::runtime {

/// Returns this process's own `T`. The child of a fork starts with a new one,
/// since it lacks the threads that the old one may refer to or be locked by.
/// None is ever destroyed, because daemon threads outlive `main`.
template <typename T>
T &perProcess() {
  static T *instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance;
}

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_PERPROCESS_H
