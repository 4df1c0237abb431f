#include "Bindings.h"

#include "Signals.h"
#include "Support/PerProcess.h"

#include <atomic>
#include <csignal>
#include <ctime>

namespace shoal::python {
namespace {

/// Times are in nanoseconds.
constexpr int64_t second = 1'000'000'000, lingering = second / 2;
/// `timeout` and some launchers deliver one signal twice within this time.
constexpr int64_t echo = second / 50;
constexpr int64_t forever = INT64_MAX;

struct State {
  /// Signals are held until then.
  std::atomic<int64_t> until = 0;
  std::atomic<int> held = 0;
  std::atomic<int64_t> heldSince = 0;
  /// Until then, the next signal is taken for the one that another process had.
  std::atomic<int64_t> expectedUntil = 0;
  /// Whether a second signal has come during this hold.
  std::atomic<bool> isUrgent = false;
  /// One that Python has had, and the other processes have not heard of.
  std::atomic<int> untold = 0;
  /// Ends a hold that lingers.
  std::atomic<bool> hasTimer = false;
  timer_t timer{};
  /// Only the main thread uses these. A hold may lie within another.
  int depth = 0;
  bool lingers = false;
};

State &state() { return runtime::perProcess<State>(); }

std::atomic<pthread_t> mainThread;
std::atomic<uint64_t> count = 0;
/// The one function that Python installs for every handler.
std::atomic<void (*)(int)> pythonHandler = nullptr;

bool isMainThread() { return pthread_equal(pthread_self(), mainThread); }

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

void pass(int number) {
  if (number == 0)
    return;
  ++count;
  state().untold = number;
  PyErr_SetInterruptEx(number);
}

/// Sees to it that a signal which is held comes out when the hold ends.
void settle() {
  State &signals = state();
  int64_t until = signals.until;
  if (signals.held == 0 || until == forever)
    return;
  if (until <= now())
    return pass(signals.held.exchange(0));
  itimerspec once{.it_interval = {},
                  .it_value = {until / second, until % second}};
  timer_settime(signals.timer, TIMER_ABSTIME, &once, nullptr);
}

void receive(int number) {
  State &signals = state();
  int64_t time = now();
  if (time < signals.expectedUntil.exchange(0))
    return;
  if (time >= signals.until || signals.isUrgent)
    return pass(number);
  if (signals.held == 0) {
    signals.heldSince = time;
    signals.held = number;
    settle();
  } else if (time > signals.heldSince + echo) {
    signals.isUrgent = true;
    pass(signals.held.exchange(0));
    pass(number);
  }
}

void onSignal(int number) {
  int saved = errno;
  receive(number);
  errno = saved;
}

/// Sends the signal again, which also wakes a main thread that sleeps.
void onTimer(sigval) {
  State &signals = state();
  if (signals.until > now())
    return;
  if (int number = signals.held.exchange(0))
    pthread_kill(mainThread, number);
}

bool makeTimer() {
  State &signals = state();
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = onTimer;
  return signals.hasTimer =
             signals.hasTimer ||
             timer_create(CLOCK_MONOTONIC, &event, &signals.timer) == 0;
}

/// Python reveals its function only by installing it.
void learnPythonHandler(int number, const struct sigaction &current) {
  nb::gil_scoped_acquire lock;
  nb::module_ module = nb::module_::import_("_signal");
  nb::object handler = module.attr("getsignal")(number);
  if (!PyCallable_Check(handler.ptr()))
    return;
  module.attr("signal")(number, handler);
  struct sigaction installed{};
  sigaction(number, &current, &installed);
  pythonHandler = installed.sa_handler;
}

/// Stands in for Python's function, which `signal.signal` may have put back.
void intercept(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return;
  if (!pythonHandler)
    learnPythonHandler(number, action);
  if (action.sa_handler != pythonHandler)
    return;
  action.sa_handler = onSignal;
  sigaction(number, &action, nullptr);
}

} // namespace

SignalHold::SignalHold() : isActive(isMainThread()) {
  if (!isActive)
    return;
  State &signals = state();
  if (signals.depth == 0) {
    intercept(SIGINT);
    intercept(SIGTERM);
    signals.isUrgent = signals.lingers = false;
    signals.until = forever;
  }
  ++signals.depth;
}

SignalHold::~SignalHold() {
  State &signals = state();
  if (!isActive || --signals.depth > 0)
    return;
  signals.until = signals.lingers && makeTimer() ? now() + lingering : 0;
  settle();
}

void SignalHold::linger() const {
  if (isActive)
    state().lingers = true;
}

void SignalHold::release() const {
  if (isActive && state().held != 0)
    pass(state().held.exchange(0));
}

bool poolSignals(const std::function<void(int &signal)> &agree) {
  SignalHold hold;
  hold.linger();
  State &signals = state();
  auto news = [&] { return std::max<int>(signals.held, signals.untold); };
  int signal = isMainThread() ? news() : 0;
  agree(signal);
  if (signal == 0 || !isMainThread())
    return signal == 0;
  if (news() == 0) {
    // The launcher may be about to send this process its own.
    signals.expectedUntil = now() + lingering;
    pass(signal);
  }
  hold.release();
  signals.untold = 0;
  return false;
}

void runHandlers() {
  if (PyErr_CheckSignals() == 0)
    return;
  ++count;
  throw nb::python_error();
}

bool signalRaises() {
  if (!isMainThread())
    return false;
  nb::gil_scoped_acquire lock;
  // `_thread.interrupt_main` goes past `onSignal`.
  if (state().until == forever && PyOS_InterruptOccurred())
    receive(SIGINT);
  return PyErr_CheckSignals() < 0;
}

uint64_t interruptions() { return count; }

void findMainThread() {
  nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  mainThread = nb::cast<pthread_t>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { mainThread = pthread_self(); });
}

} // namespace shoal::python
