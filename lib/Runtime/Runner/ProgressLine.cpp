#include "Runner/ProgressLine.h"

#include "Tool/Signals.h"
#include "shoal/Runtime/Error.h"

#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <sys/ioctl.h>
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

bool ProgressLine::isWanted() {
  const char *terminal = secure_getenv("TERM");
  return isatty(STDERR_FILENO) &&
         !(terminal && std::string_view(terminal) == "dumb");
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
  if (pid_t front = tcgetpgrp(STDERR_FILENO); front > 0 && front != getpgrp())
    return;

  int64_t step = done.load(std::memory_order_relaxed);
  std::chrono::duration<double> spent = now - start;
  std::string text = describeProgress(
      step, steps, static_cast<double>(step - first) / spent.count());
  // A line that wrapped could not be erased.
  if (winsize size{};
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    text = text.substr(0, size.ws_col - 1);
  noteOpenLine(drawn = true);
  std::cerr << concat(eraseLine, text);
}

} // namespace shoal::runtime
