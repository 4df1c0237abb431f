#include "Runtime/Processes/Address.h"

#include "shoal/Runtime/Error.h"
#include "shoal/Support/Sizes.h"

#include <cstring>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

namespace shoal::runtime {

static constexpr int socketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
static constexpr int on = 1;

Address Address::onThisMachine(const std::string &job) {
  std::string name =
      concat('\0', "shoal-", geteuid(), "-", std::hash<std::string>()(job));
  sockaddr_un local{};
  local.sun_family = AF_UNIX;
  Address address;
  address.length = offsetof(sockaddr_un, sun_path) +
                   name.copy(local.sun_path, sizeof local.sun_path);
  std::memcpy(&address.storage, &local, sizeof local);
  address.description = "on this machine";
  return address;
}

Address Address::parse(const std::string &text) {
  size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0)
    fail("expected HOST:PORT for the rendezvous, but got '", text, "'");
  std::string host = text.substr(0, colon), port = text.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  try {
    parseInteger(port, 1, 65535);
  } catch (const Error &error) {
    fail("the port of the rendezvous: ", error.what());
  }

  addrinfo hints{}, *found = nullptr;
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  if (int code = getaddrinfo(host.c_str(), port.c_str(), &hints, &found))
    fail("cannot find '", host, "' for the rendezvous: ", gai_strerror(code));
  Address address;
  address.length = found->ai_addrlen;
  std::memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  address.host = host;
  address.description = "at " + text;
  return address;
}

bool Address::isLoopback() const {
  sockaddr_in ip{};
  sockaddr_in6 ip6{};
  std::memcpy(&ip, &storage, sizeof ip);
  std::memcpy(&ip6, &storage, sizeof ip6);
  return storage.ss_family == AF_INET6
             ? IN6_IS_ADDR_LOOPBACK(&ip6.sin6_addr)
             : ntohl(ip.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

void Address::checkReachable() const {
  // Debian gives a machine's own name such an address.
  if (storage.ss_family == AF_INET && isLoopback() && host != "localhost" &&
      !host.starts_with("127."))
    fail("expected a rendezvous that other machines can reach, but '", host,
         "' is a loopback address here; give --rendezvous the IP address of "
         "process 0's machine");
}

Descriptor Address::open() const {
  return {socket(storage.ss_family, SOCK_STREAM | socketFlags, 0),
          "cannot make a socket for the rendezvous"};
}

bool Address::admit(const Descriptor &socket) const {
  if (storage.ss_family != AF_UNIX)
    return setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ==
           0;
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

Descriptor Address::listen() const {
  Descriptor listener = open();
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener.get(), get(), length) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0)
    fail("cannot listen for the other processes ", description, ": ",
         std::generic_category().message(errno),
         "; give --rendezvous a free port on process 0's machine");
  return listener;
}

std::optional<Descriptor> Address::accept(const Descriptor &listener) const {
  int number = accept4(listener.get(), nullptr, nullptr, socketFlags);
  if (number < 0 &&
      (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR))
    return std::nullopt;
  Descriptor socket(number, "cannot accept another process");
  return admit(socket) ? std::optional(std::move(socket)) : std::nullopt;
}

std::optional<Descriptor> Address::connect() const {
  Descriptor socket = open();
  if (::connect(socket.get(), get(), length) != 0) {
    pollfd request{socket.get(), POLLOUT, 0};
    if (errno != EINPROGRESS || poll(&request, 1, 1000) != 1 ||
        request.revents != POLLOUT)
      return std::nullopt;
  }
  return admit(socket) ? std::optional(std::move(socket)) : std::nullopt;
}

} // namespace shoal::runtime
