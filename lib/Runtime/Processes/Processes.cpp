#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Error.h"

#include <map>

namespace shoal::runtime {

using Kind = FailureReport::Kind;

/// How long a process has to answer once the job has failed.
static constexpr std::chrono::seconds grace(1);

void Processes::exchange(std::span<std::byte> all) {
  size_t each = all.size() / size;
  if (rank != 0) {
    send(0, all.subspan(rank * each, each));
    receive(0, all);
    return;
  }
  for (int64_t other = 1; other < size; ++other)
    receive(other, all.subspan(other * each, each));
  for (int64_t other = 1; other < size; ++other)
    send(other, all);
}

using Claim = FixedText<96>;

/// The claim that most processes make is taken to be the right one.
static std::string describeDissent(std::span<const Claim> claims) {
  std::map<std::string_view, int64_t> votes;
  for (const Claim &claim : claims)
    ++votes[claim.view()];
  auto usual = std::ranges::max_element(
      claims, {}, [&](const Claim &claim) { return votes[claim.view()]; });
  auto odd = std::ranges::find_if(claims, [&](const Claim &claim) {
    return claim.view() != usual->view();
  });
  int64_t more = std::ssize(claims) - votes[usual->view()] - 1;
  return concat(
      "expected the same program, options and steps in every process, but "
      "process ",
      odd - claims.begin(), " ", odd->view(), ", while process ",
      usual - claims.begin(), " ", usual->view(),
      more > 0 ? concat(" (", more, " more differ)") : "");
}

Vote Processes::agree(std::string_view claim, Vote vote) {
  while (true)
    if (Vote answer = propose(claim, vote); answer.signal == 0)
      return answer;
}

Vote Processes::propose(std::string_view claim, Vote vote) {
  checkUsable();
  struct Proposal {
    Claim claim;
    Vote vote;
  } proposal{claim, vote};
  std::string objection;
  if (rank != 0) {
    send(0, std::as_bytes(std::span(&proposal, 1)));
  } else {
    std::vector<Claim> claims(size, proposal.claim);
    for (int64_t other = 1; other < size; ++other) {
      receive(other, std::as_writable_bytes(std::span(&proposal, 1)));
      claims[other] = proposal.claim;
      vote.steps = std::min(vote.steps, proposal.vote.steps);
      vote.signal = std::max(vote.signal, proposal.vote.signal);
      if (vote.newArguments != proposal.vote.newArguments)
        vote.newArguments = Vote::mixed;
    }
    if (vote.signal == 0 &&
        std::ranges::count(claims, claims[0].view(), &Claim::view) != size)
      objection = describeDissent(claims);
  }
  settle(objection, std::as_writable_bytes(std::span(&vote, 1)));
  return vote;
}

void Processes::settle(const std::string &objection,
                       std::span<std::byte> answer) {
  // The others must have something to wait for.
  std::byte consent{};
  if (answer.empty())
    answer = {&consent, 1};
  if (rank != 0)
    return receive(0, answer);
  if (!objection.empty()) {
    FailureReport summary{Kind::Summary, 0, {objection}};
    for (int64_t other = 1; other < size; ++other)
      tryPost(other, summary);
    end(describeCause(summary));
  }
  for (int64_t other = 1; other < size; ++other)
    send(other, answer);
}

void Processes::checkUsable() const {
  if (ending)
    fail(*ending);
}

void Processes::checkAlive() {
  checkUsable();
  if (!heard)
    heard = collect();
  if (heard)
    fail(describeCause(*heard));
}

void Processes::watch(int64_t other, Clock::time_point since) {
  if (!heard)
    heard = collect();
  // The others wait for process 0 whenever it waits, which tells nothing.
  auto stall = [&] {
    return rank == 0 ? describeStall("an exchange between steps",
                                     {static_cast<int32_t>(other)})
                     : "";
  };
  if (heard)
    abandon(Kind::Aborted, "", heard->from == other ? "" : stall());
  if (Clock::now() - since > timeout)
    abandon(Kind::TimedOut,
            concat("timed out: process ", rank, " waited ", timeout.count(),
                   " s for process ", other),
            stall());
  if (interrupted && *interrupted && (*interrupted)())
    abandon(Kind::Failed, "the run was interrupted");
}

void Processes::guard(const std::function<void()> &work,
                      const std::function<bool()> &interrupted) {
  std::lock_guard lock(mutex);
  if (ending)
    fail("the processes can no longer work together: ", *ending);
  struct Restore {
    const std::function<bool()> *&current, *outer;
    ~Restore() { current = outer; }
  } restore{this->interrupted, std::exchange(this->interrupted, &interrupted)};
  try {
    work();
  } catch (const std::bad_alloc &) {
    abandon(Kind::Failed, "out of memory");
  } catch (const std::exception &error) {
    abandon(Kind::Failed, error.what());
  }
}

bool Processes::leave(int status) noexcept {
  // A daemon thread may be in a step.
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || ending)
    return false;
  try {
    if (status != 0)
      abandon(Kind::Failed, concat("it is exiting with status ", status));
    timeout = exitTimeout;
    agree("is exiting");
    ending = "this process has left the job";
    return true;
  } catch (const std::exception &) {
    return false;
  }
}

void Processes::follow(const FailureReport &report) {
  if (!heard)
    heard = report;
  abandon(Kind::Aborted, "");
}

void Processes::end(std::string message) {
  ending = std::move(message);
  fail(*ending);
}

void Processes::abandon(Kind kind, std::string_view cause,
                        std::string_view stall) {
  checkUsable();
  FailureReport own{heard ? Kind::Aborted : kind, static_cast<int32_t>(rank),
                    heard ? "" : cause, stall};
  end(rank == 0 ? gatherReports(own) : reportToRoot(own));
}

std::string Processes::gatherReports(const FailureReport &own) {
  std::vector<FailureReport> reports = {own};
  std::vector<bool> answered(size);
  auto note = [&](const FailureReport &report) {
    if (report.from > 0 && report.from < size && !answered[report.from]) {
      answered[report.from] = true;
      reports.push_back(report);
    }
  };
  if (heard)
    note(*heard);
  for (int64_t other = 1; other < size; ++other)
    tryPost(other, {Kind::Query});
  for (auto deadline = Clock::now() + grace; std::ssize(reports) < size;) {
    std::optional<FailureReport> report = awaitReport(deadline);
    if (!report)
      break;
    note(*report);
  }

  std::vector<int32_t> silent;
  for (int32_t other = 1; other < size; ++other)
    if (!answered[other])
      silent.push_back(other);
  std::string summary = summarize(reports, silent);
  for (int64_t other = 1; other < size; ++other)
    tryPost(other, {Kind::Summary, 0, {summary}});
  return summary;
}

/// A launcher ends the job when one process exits, so this one stays until
/// process 0 has heard from all.
std::string Processes::reportToRoot(const FailureReport &own) {
  tryPost(0, own);
  std::optional<FailureReport> report =
      heard ? heard : awaitReport(Clock::now() + grace);
  if (report && report->kind == Kind::Query)
    report = awaitReport(Clock::now() + 2 * grace);
  if (report && report->kind == Kind::Summary)
    return describeCause(*report);
  if (report && own.kind != Kind::Failed)
    return summarize(std::array{own, *report}, {});
  return summarize({&own, 1}, std::array{0});
}

// After a failure the network may be broken too, and that is no news.

void Processes::tryPost(int64_t to, const FailureReport &report) noexcept {
  try {
    post(to, report);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
  }
}

std::optional<FailureReport>
Processes::awaitReport(Clock::time_point deadline) noexcept {
  std::optional<FailureReport> report;
  try {
    pollUntil([&] { return (report = collect()) || Clock::now() > deadline; },
              [] {});
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
  }
  return report;
}

} // namespace shoal::runtime
