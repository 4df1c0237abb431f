#include "Processes/Rendezvous.h"

#include "Processes/Address.h"

#include "shoal/Runtime/Error.h"

#include <map>
#include <poll.h>
#include <unistd.h>

namespace shoal::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// What a process says first.
struct Greeting {
  uint64_t job;
  int64_t rank;
};

/// Returns whether the socket is ready within a short time.
bool awaitBriefly(const Descriptor &socket, short events) {
  pollfd request{socket.get(), events, 0};
  return poll(&request, 1, 50) == 1;
}

/// Process 0 has a socket to each of the others, and they have one to it.
class Star final : public Processes {
public:
  Star(const Launch &launch, const Address &address, Seconds timeout)
      : Processes(launch.rank, launch.size, launch.localRank), timeout(timeout),
        job(std::hash<std::string>()(concat("shoal/", launch.job, size))) {
    if (rank == 0)
      gather(address);
    else
      call(address);
    barrier();
  }

  void send(int64_t to, std::span<const std::byte> bytes) override {
    transfer(to, bytes, POLLOUT, ::send);
  }
  void receive(int64_t from, std::span<std::byte> bytes) override {
    transfer(from, bytes, POLLIN, ::recv);
  }

  void checkAlive() override {
    if (poll(hangUps.data(), hangUps.size(), 0) <= 0)
      return;
    for (const auto &[other, socket] : sockets)
      if (std::ranges::find(hangUps, socket.get(), &pollfd::fd)->revents)
        failEnded(other);
  }

private:
  void gather(const Address &address);
  void call(const Address &address);

  void add(int64_t other, Descriptor socket) {
    hangUps.push_back({socket.get(), POLLRDHUP, 0});
    if (!sockets.emplace(other, std::move(socket)).second)
      fail("expected one process of rank ", other, ", but two came");
  }

  [[noreturn]] void failEnded(int64_t other) const {
    fail("process ", rank, " stops, as process ", other,
         " has ended; the cause is in the first error, if it printed one");
  }

  template <typename Byte, typename Move>
  void transfer(int64_t other, std::span<Byte> bytes, short ready, Move move) {
    const Descriptor &socket = sockets.at(other);
    for (Clock::time_point last = Clock::now(); !bytes.empty();) {
      ssize_t count =
          move(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count > 0) {
        bytes = bytes.subspan(count);
        last = Clock::now();
      } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        failEnded(other);
      } else if (!awaitBriefly(socket, ready)) {
        // Elsewhere the only socket is this one, whose last bytes still count.
        if (rank == 0 && ready == POLLIN)
          checkAlive();
        if (Clock::now() - last > timeout)
          fail("timed out: process ", rank, " waited ", timeout.count(),
               " s for process ", other);
      }
    }
  }

  Seconds timeout;
  uint64_t job;
  std::map<int64_t, Descriptor> sockets;
  std::vector<pollfd> hangUps;
};

void Star::gather(const Address &address) {
  Descriptor listener = address.listen();
  Clock::time_point start = Clock::now();
  // A connection that says nothing must not hold up the rest.
  std::map<int, Descriptor> strangers;
  while (std::ssize(sockets) < size - 1) {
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
          greeting.job == job && greeting.rank > 0 && greeting.rank < size)
        add(greeting.rank, std::move(stranger.mapped()));
    }
    if (std::optional<Descriptor> socket = address.accept(listener))
      strangers.emplace(socket->get(), std::move(*socket));

    checkAlive();
    int64_t absent = 1;
    while (sockets.contains(absent))
      ++absent;
    if (absent < size && Clock::now() - start > timeout)
      fail("timed out: expected ", size, " processes ", address.describe(),
           " within ", timeout.count(), " s, but only ", sockets.size() + 1,
           " came, and not process ", absent,
           "; check that all were started, with the same --rendezvous");
  }
}

void Star::call(const Address &address) {
  for (Clock::time_point start = Clock::now(); Clock::now() - start < timeout;
       std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (std::optional<Descriptor> socket = address.connect()) {
      add(0, std::move(*socket));
      Greeting greeting{job, rank};
      return send(0, std::as_bytes(std::span(&greeting, 1)));
    }
  }
  fail("timed out: process ", rank, " did not find process 0 ",
       address.describe(), " within ", timeout.count(),
       " s; check that it was started, with the same --rendezvous");
}

} // namespace

std::unique_ptr<Processes> meet(const Launch &launch, Seconds timeout) {
  if (!launch.address.empty())
    return std::make_unique<Star>(launch, Address::parse(launch.address),
                                  timeout);
  if (!launch.onOneMachine)
    fail("expected an address for processes on several machines to meet at; "
         "give --rendezvous HOST:PORT, with the host of process 0");
  // Where a launcher names no job, its processes at least share their parent.
  std::string job =
      launch.job.empty() ? concat("parent/", getppid()) : launch.job;
  return std::make_unique<Star>(launch, Address::onThisMachine(job), timeout);
}

} // namespace shoal::runtime
