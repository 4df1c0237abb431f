/// \file
/// Lets other Python threads run while this one works or waits.

#ifndef SHOAL_PYTHON_GIL_H
#define SHOAL_PYTHON_GIL_H

#include <Python.h>

#include <unistd.h>

namespace shoal::python {

/// Releases the interpreter's lock for as long as it lives. Whatever touches a
/// buffer needs one: on a GPU that may wait for another thread's step, which
/// takes the lock to look for signals.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() { retake(); }

private:
  /// While Python exits, it unwinds a daemon thread that asks for the lock.
  /// That would abort the process, so the thread stops here instead.
  [[gnu::noinline]] void retake() {
    struct Trap {
      bool armed = true;
      ~Trap() {
        while (armed)
          pause();
      }
    } trap;
    PyEval_RestoreThread(state);
    trap.armed = false;
  }

  PyThreadState *state;
};

} // namespace shoal::python

#endif // SHOAL_PYTHON_GIL_H
