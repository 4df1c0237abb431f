/// \file
/// Where process 0 listens for the others.

#ifndef SHOAL_RUNTIME_PROCESSES_ADDRESS_H
#define SHOAL_RUNTIME_PROCESSES_ADDRESS_H

#include "Support/Descriptor.h"

#include <optional>
#include <sys/socket.h>

namespace shoal::runtime {

/// Its sockets never block.
class Address {
public:
  /// An abstract Unix socket. No other machine can reach it, and it goes with
  /// the process, so nothing stale is ever found there.
  static Address onThisMachine(const std::string &job);
  /// A TCP address, "HOST:PORT".
  static Address parse(const std::string &text);

  bool isLoopback() const;
  /// Fails if the host has a name that other machines would take to mean
  /// another address.
  void checkReachable() const;

  Descriptor listen() const;
  /// Returns nothing for a process of another user, or if none is waiting.
  std::optional<Descriptor> accept(const Descriptor &listener) const;
  /// Returns nothing if no listener has answered within a second.
  std::optional<Descriptor> connect() const;

  /// For messages: "at HOST:PORT", or "on this machine".
  const std::string &describe() const { return description; }

private:
  Descriptor open() const;
  bool admit(const Descriptor &socket) const;
  const sockaddr *get() const {
    return reinterpret_cast<const sockaddr *>(&storage);
  }

  sockaddr_storage storage{};
  socklen_t length = 0;
  std::string host, description;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_ADDRESS_H
