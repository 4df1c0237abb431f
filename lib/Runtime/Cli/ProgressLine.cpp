#include "Runtime/Cli/ProgressLine.h"

#include "Support/Descriptor.h"
#include "Support/Environment.h"
#include "Support/Signals.h"
#include "shoal/Runtime/Error.h"

#include <cmath>
#include <fcntl.h>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shoal::runtime {

static constexpr std::string_view eraseLine = "\r\x1b[K";

static std::string spellDuration(double exact) {
  constexpr double year = 365 * 86400;
  if (exact > year)
    return "over a year";
  auto seconds = static_cast<int64_t>(std::ceil(exact));
  auto padded = [](int64_t n) { return concat(n < 10 ? ":0" : ":", n); };
  if (seconds < 3600)
    return concat(seconds / 60, padded(seconds % 60));
  return concat(seconds / 3600, padded(seconds / 60 % 60),
                padded(seconds % 60));
}

std::string describeProgress(int64_t done, int64_t steps, double perSecond) {
  std::string text = concat("step ", done, " of ", steps, " (",
                            static_cast<int>(100.0L * done / steps), "%)");
  if (perSecond <= 0)
    return text;
  double shown = std::max(perSecond, 1 / perSecond);
  return concat(text, ", ", std::fixed, std::setprecision(shown < 100 ? 1 : 0),
                shown, perSecond < 1 ? " s/step, " : " steps/s, ",
                spellDuration(static_cast<double>(steps - done) / perSecond),
                " left");
}

namespace {

/// The terminal on which standard error ends up.
struct Terminal {
  bool isInFront;
  /// 0 if it does not say.
  size_t columns;
};

} // namespace

/// `user` is the process that writes to `file`, or 0 for this one.
static std::optional<Terminal> askTerminal(int file, pid_t user) {
  if (!isatty(file))
    return std::nullopt;
  pid_t front = tcgetpgrp(file);
  winsize size{};
  ioctl(file, TIOCGWINSZ, &size);
  return Terminal{front <= 0 || front == getpgid(user), size.ws_col};
}

static std::optional<Terminal> findTerminal() {
  struct stat status{};
  if (readVariable("OMPI_COMM_WORLD_SIZE").empty() ||
      fstat(STDERR_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode))
    return askTerminal(STDERR_FILENO, 0);

  // Open MPI's mpirun gives a pipe, and copies that to its own standard error.
  std::string path = concat("/proc/", getppid(), "/fd/", STDERR_FILENO);
  if (stat(path.c_str(), &status) != 0 || !S_ISCHR(status.st_mode))
    return std::nullopt;
  int file = open(path.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  return file < 0 ? std::nullopt
                  : askTerminal(Descriptor(file, path).get(), getppid());
}

bool ProgressLine::isWanted() {
  return readVariable("TERM") != "dumb" && findTerminal();
}

ProgressLine::ProgressLine(int64_t first, int64_t steps)
    : first(first), steps(steps), done(first) {}

ProgressLine::~ProgressLine() {
  if (drawn)
    std::cerr << eraseLine;
  noteOpenLine(false);
}

void ProgressLine::update() {
  Clock::time_point now = Clock::now();
  if (now < due)
    return;
  due = now + std::chrono::milliseconds(250);
  // A job in the background leaves the terminal to the one in front.
  std::optional<Terminal> terminal = findTerminal();
  if (!terminal || !terminal->isInFront)
    return;

  int64_t step = done.load(std::memory_order_relaxed);
  std::chrono::duration<double> spent = now - start;
  std::string text = describeProgress(
      step, steps, static_cast<double>(step - first) / spent.count());
  // A line that wrapped could not be erased.
  if (terminal->columns > 0)
    text = text.substr(0, terminal->columns - 1);
  noteOpenLine(drawn = true);
  std::cerr << concat(eraseLine, text);
}

} // namespace shoal::runtime
