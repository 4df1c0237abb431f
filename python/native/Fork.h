/// \file
/// State that all threads share, in a process that may fork.

#ifndef SHOAL_PYTHON_FORK_H
#define SHOAL_PYTHON_FORK_H

#include <pthread.h>

namespace shoal::python {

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

} // namespace shoal::python

#endif // SHOAL_PYTHON_FORK_H
