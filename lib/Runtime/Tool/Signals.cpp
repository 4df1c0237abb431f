#include "Tool/Signals.h"

#include "Session/LastWords.h"
#include "shoal/Runtime/OutputFiles.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <unistd.h>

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

/// Exiting from the handler is prompt whatever the tool is doing, and loses
/// nothing, since no output is in place before all are.
static void end(int signal) {
  OutputFiles::abandonAll();
  const char *more = lastWords;
  for (const Ending &ending : endings)
    if (ending.signal == signal)
      say({lineIsOpen ? "\n" : "", toolName, ": error: ", ending.message,
           more ? more : "", "\n"});
  _exit(1);
}

static void endStuckRun(const std::string &message) {
  OutputFiles::abandonAll();
  say({lineIsOpen ? "\n" : "", toolName, ": error: ", message.c_str(), "\n"});
  _exit(1);
}

void exitOnSignals(const std::string &tool) {
  lastResort = endStuckRun;
  toolName[tool.copy(toolName, sizeof toolName - 1)] = 0;

  // The handler needs a stack of its own to report that this one overflowed.
  static char spareStack[1 << 16];
  stack_t stack{};
  stack.ss_sp = spareStack;
  stack.ss_size = sizeof spareStack;
  sigaltstack(&stack, nullptr);

  struct sigaction action{};
  action.sa_handler = end;
  action.sa_flags = SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const Ending &ending : endings) {
    // What the caller ignores, as `nohup` does SIGHUP, stays ignored.
    struct sigaction before{};
    sigaction(ending.signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN)
      sigaction(ending.signal, &action, nullptr);
  }
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
}

} // namespace shoal::runtime
