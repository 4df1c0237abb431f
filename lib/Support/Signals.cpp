#include "Support/Signals.h"

#include "shoal/Support/OutputFiles.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <sched.h>
#include <unistd.h>
#include <utility>

namespace shoal::runtime {
namespace {

struct Ending {
  int signal;
  const char *message;
};

} // namespace

static constexpr Ending endings[] = {
    {SIGINT, "interrupted"},
    {SIGTERM, "interrupted by SIGTERM"},
    {SIGHUP, "interrupted by SIGHUP"},
    {SIGQUIT, "interrupted by SIGQUIT"},
    {SIGXCPU, "the limit on processor time was reached"},
    {SIGBUS, "a file in use was cut short, or its disk failed (SIGBUS)"},
    {SIGSEGV, "internal error: invalid memory access (SIGSEGV)"},
    {SIGILL, "internal error: invalid instruction (SIGILL)"},
    {SIGFPE, "internal error: arithmetic fault (SIGFPE)"},
    {SIGTRAP, "internal error: trap (SIGTRAP)"},
    {SIGABRT, "internal error: aborted (SIGABRT)"},
};

static char toolName[64];
static std::atomic<bool> lineIsOpen = false;

void noteOpenLine(bool isOpen) { lineIsOpen = isOpen; }

/// One write keeps the message in one piece among those of other processes.
static void say(std::initializer_list<const char *> texts) {
  char line[4096];
  size_t length = 0;
  for (std::string_view text : texts)
    length += text.copy(line + length, sizeof line - length);
  [[maybe_unused]] ssize_t count = write(STDERR_FILENO, line, length);
}

namespace {

/// The signal that is being held.
struct Held {
  std::atomic<bool> isWanted = false, hasCome = false;
  /// Two threads may be in the handler at once.
  std::atomic_flag isBusy;
  bool isLaunched = false, awaitsLauncher = false;
  int signal = 0;
  /// On the steady clock.
  std::chrono::nanoseconds time{};
};

} // namespace

static Held held;

HeldSignals::HeldSignals(bool isLaunched) {
  held.isLaunched = isLaunched;
  held.isWanted = true;
}

HeldSignals::~HeldSignals() {
  // A run that has been asked to stop is on its way out, past any echo.
  held.isWanted = held.hasCome.load();
}

const std::atomic<bool> &HeldSignals::haveCome() const { return held.hasCome; }

/// Returns whether a signal is the first, or only an echo of that. `timeout`
/// sends one to the process and again to its group, and a launcher passes on
/// what a terminal or a batch system has sent to all.
static bool hold(int signal, pid_t sender) {
  auto now = std::chrono::steady_clock::now().time_since_epoch();
  bool isFromLauncher = held.isLaunched && sender == getppid();
  if (held.hasCome)
    return (isFromLauncher && std::exchange(held.awaitsLauncher, false)) ||
           (signal == held.signal &&
            now - held.time < std::chrono::milliseconds(20));
  held.signal = signal;
  held.time = now;
  held.awaitsLauncher = !isFromLauncher;
  held.hasCome = true;
  const char *more = signalDetails;
  say({lineIsOpen ? "\n" : "", toolName, ": got ",
       signal == SIGINT ? "SIGINT" : "SIGTERM",
       "; saving after this step, unless a second signal comes",
       more ? more : "", "\n"});
  return true;
}

/// Exiting from the handler is prompt whatever the tool is doing, and loses
/// nothing, since no output is in place before all are.
static void end(int signal) {
  OutputFiles::abandonAll();
  const char *more = signalDetails;
  for (const Ending &ending : endings)
    if (ending.signal == signal)
      say({lineIsOpen ? "\n" : "", toolName, ": error: ", ending.message,
           more ? more : "", "\n"});
  _exit(1);
}

static void handle(int signal, siginfo_t *details, void *) {
  if (!held.isWanted || (signal != SIGINT && signal != SIGTERM))
    return end(signal);
  int before = errno;
  while (held.isBusy.test_and_set())
    sched_yield();
  if (!hold(signal, details->si_pid))
    end(signal);
  held.isBusy.clear();
  errno = before;
}

static void endStuckRun(const std::string &message) {
  OutputFiles::abandonAll();
  say({lineIsOpen ? "\n" : "", toolName, ": error: ", message.c_str(), "\n"});
  _exit(1);
}

void exitOnSignals(const std::string &tool) {
  fatalErrorHandler = endStuckRun;
  toolName[tool.copy(toolName, sizeof toolName - 1)] = 0;

  // The handler needs a stack of its own to report that this one overflowed.
  static char spareStack[1 << 16];
  stack_t stack{};
  stack.ss_sp = spareStack;
  stack.ss_size = sizeof spareStack;
  sigaltstack(&stack, nullptr);

  struct sigaction action{};
  action.sa_sigaction = handle;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (const Ending &ending : endings) {
    // What the caller ignores, as `nohup` does SIGHUP, stays ignored.
    struct sigaction before{};
    sigaction(ending.signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN)
      sigaction(ending.signal, &action, nullptr);
  }
  action.sa_handler = SIG_IGN;
  action.sa_flags = 0;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
}

} // namespace shoal::runtime
