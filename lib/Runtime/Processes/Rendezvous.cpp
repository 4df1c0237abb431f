/// \file
/// Connects the processes that a launcher has started, by sockets.

#include "Runtime/Processes/Address.h"
#include "Runtime/Processes/Launcher.h"

#include "shoal/Runtime/Error.h"

#include <map>
#include <poll.h>
#include <unistd.h>

namespace shoal::runtime {
namespace {

/// Reports have a socket of their own, so that they can overtake the data.
enum Channel : int64_t { Data, Reports };

/// What a process says first on each socket.
struct Greeting {
  uint64_t job;
  int64_t rank;
  Channel channel;
};

/// Returns whether the socket is ready within a short time.
bool awaitBriefly(const Descriptor &socket, short events) {
  pollfd request{socket.get(), events, 0};
  return poll(&request, 1, 50) == 1;
}

/// Process 0 has sockets to each of the others, and they have them to it.
class Star final : public Processes {
public:
  Star(const Launch &launch, const Address &address, Seconds timeout)
      : Processes(launch.rank, launch.size,
                  launch.localRank.value_or(launch.rank), timeout),
        job(std::hash<std::string>()(concat("shoal/", launch.job, size))) {
    if (rank == 0) {
      gather(address);
    } else {
      call(address, Reports);
      call(address, Data);
    }
    barrier();
  }

  void send(int64_t to, std::span<const std::byte> bytes) override {
    transfer(to, bytes, POLLOUT, ::send);
  }
  void receive(int64_t from, std::span<std::byte> bytes) override {
    transfer(from, bytes, POLLIN, ::recv);
  }

private:
  void gather(const Address &address);
  void call(const Address &address, Channel channel);
  void add(int64_t other, Channel channel, Descriptor socket);

  /// A job has three reports at most for each socket, which its buffer holds.
  void post(int64_t to, const FailureReport &report) override {
    if (auto found = sockets[Reports].find(to); found != sockets[Reports].end())
      ::send(found->second.get(), &report, sizeof report, MSG_NOSIGNAL);
  }
  std::optional<FailureReport> collect() override;

  template <typename Byte, typename Move>
  void transfer(int64_t other, std::span<Byte> bytes, short ready, Move move) {
    checkUsable();
    const Descriptor &socket = sockets[Data].at(other);
    for (Clock::time_point last = Clock::now(); !bytes.empty();) {
      ssize_t count =
          move(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count > 0) {
        bytes = bytes.subspan(count);
        last = Clock::now();
      } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        follow(collect().value_or(
            FailureReport{FailureReport::Kind::Ended, int32_t(other)}));
      } else if (!awaitBriefly(socket, ready)) {
        // Whoever has had or sent the job's last bytes may go.
        heedsEnds = rank == 0 && ready == POLLIN;
        watch(other, last);
        heedsEnds = true;
      }
    }
  }

  uint64_t job;
  std::array<std::map<int64_t, Descriptor>, 2> sockets;
  /// The sockets for reports, and the process at the other end of each.
  std::vector<pollfd> listened;
  std::vector<int32_t> speakers;
  bool heedsEnds = true;
};

void Star::add(int64_t other, Channel channel, Descriptor socket) {
  if (channel == Reports) {
    listened.push_back({socket.get(), POLLIN | POLLRDHUP, 0});
    speakers.push_back(other);
  }
  if (!sockets[channel].emplace(other, std::move(socket)).second)
    fail("expected one process of rank ", other, ", but two came");
}

std::optional<FailureReport> Star::collect() {
  if (poll(listened.data(), listened.size(), 0) <= 0)
    return std::nullopt;
  for (size_t i = 0; i < listened.size(); ++i) {
    pollfd &socket = listened[i];
    if (!socket.revents)
      continue;
    FailureReport report;
    if (recv(socket.fd, &report, sizeof report, MSG_PEEK) == sizeof report) {
      recv(socket.fd, &report, sizeof report, 0);
      return report;
    }
    if (socket.revents != POLLIN && heedsEnds) {
      socket.fd = -1;
      return FailureReport{FailureReport::Kind::Ended, speakers[i]};
    }
  }
  return std::nullopt;
}

void Star::gather(const Address &address) {
  Descriptor listener = address.listen();
  Clock::time_point start = Clock::now();
  // A connection that says nothing must not hold up the rest.
  std::map<int, Descriptor> strangers;
  auto hasCome = [&](int64_t other) {
    return sockets[Data].contains(other) && sockets[Reports].contains(other);
  };
  for (int64_t absent = 1; absent < size;) {
    std::vector<pollfd> requests = {{listener.get(), POLLIN, 0}};
    for (const auto &stranger : strangers)
      requests.push_back({stranger.first, POLLIN, 0});
    poll(requests.data(), requests.size(), 50);

    for (const pollfd &request : std::span(requests).subspan(1)) {
      if (!request.revents)
        continue;
      auto stranger = strangers.extract(request.fd);
      Greeting greeting{};
      if (recv(request.fd, &greeting, sizeof greeting, 0) == sizeof greeting &&
          greeting.job == job && greeting.rank > 0 && greeting.rank < size &&
          (greeting.channel == Data || greeting.channel == Reports))
        add(greeting.rank, greeting.channel, std::move(stranger.mapped()));
    }
    if (std::optional<Descriptor> socket = address.accept(listener))
      strangers.emplace(socket->get(), std::move(*socket));

    checkAlive();
    while (hasCome(absent))
      ++absent;
    if (absent < size && Clock::now() - start > timeout)
      fail("timed out: expected ", size, " processes ", address.describe(),
           " within ", timeout.count(), " s, but only ",
           sockets[Data].size() + 1, " came, and not process ", absent,
           "; check that all were started, with the same --rendezvous");
  }
}

void Star::call(const Address &address, Channel channel) {
  for (Clock::time_point start = Clock::now(); Clock::now() - start < timeout;
       std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (std::optional<Descriptor> socket = address.connect()) {
      Greeting greeting{job, rank, channel};
      if (::send(socket->get(), &greeting, sizeof greeting, MSG_NOSIGNAL) ==
          sizeof greeting)
        return add(0, channel, std::move(*socket));
    }
  }
  fail("timed out: process ", rank, " did not find process 0 ",
       address.describe(), " within ", timeout.count(),
       " s; check that it was started, with the same --rendezvous");
}

} // namespace

bool isOnOneMachine(const Launch &launch) {
  if (launch.onOneMachine)
    return *launch.onOneMachine;
  return launch.address.empty()
             ? launch.localRank.value_or(launch.rank) == launch.rank
             : Address::parse(launch.address).isLoopback();
}

std::unique_ptr<Processes> meet(const Launch &launch, Seconds timeout) {
  if (!launch.address.empty()) {
    Address address = Address::parse(launch.address);
    if (launch.onOneMachine.has_value())
      address.checkReachable();
    return std::make_unique<Star>(launch, address, timeout);
  }
  if (!isOnOneMachine(launch))
    fail("expected an address for processes on several machines to meet at; "
         "give --rendezvous HOST:PORT, with the host of process 0");
  // Where a launcher names no job, its processes at least share their parent.
  std::string job =
      launch.job.empty() ? concat("parent/", getppid()) : launch.job;
  return std::make_unique<Star>(launch, Address::onThisMachine(job), timeout);
}

} // namespace shoal::runtime
