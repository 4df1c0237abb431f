/// \file
/// Extends measured times to other calls, group sizes and hosts, by the
/// formulas that NCCL chooses its algorithms with (its `tuning.cc`).

#include "shoal/Runtime/Machine/Machine.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace shoal::runtime {

double Curve::at(double bytes) const {
  auto high = std::ranges::lower_bound(points, bytes, {}, &Point::bytes);
  if (high == points.begin())
    return high->us;
  const Point &low = *std::prev(high);
  if (high == points.end())
    return low.us * bytes / low.bytes;
  return std::lerp(low.us, high->us,
                   (bytes - low.bytes) / (high->bytes - low.bytes));
}

/// The hops that data takes round a ring of `size`, one after another.
static double getSteps(CallKind kind, double size) {
  switch (kind) {
  case CallKind::AllReduce:
    return 2 * (size - 1);
  case CallKind::AllToAll:
  case CallKind::Send:
    return 1;
  default:
    return size - 1;
  }
}

/// The bytes that cross a member's link for each byte of the larger buffer.
static double getTraffic(CallKind kind, double size) {
  switch (kind) {
  case CallKind::AllReduce:
    return 2 * (size - 1) / size;
  case CallKind::ReduceScatter:
  case CallKind::AllGather:
  case CallKind::AllToAll:
    return (size - 1) / size;
  default:
    return 1;
  }
}

/// Returns the measured call that is most like `kind`.
static CallCurves::const_iterator findLike(const CallCurves &calls,
                                           CallKind kind) {
  CallKind like = kind == CallKind::Send     ? CallKind::AllToAll
                  : kind == CallKind::Reduce ? CallKind::ReduceScatter
                                             : CallKind::AllGather;
  for (CallKind each : {kind, like})
    if (auto found = calls.find(each); found != calls.end())
      return found;
  return calls.begin();
}

static double getUsInHost(const Machine::Transport &transport, CallKind kind,
                          double bytes, int64_t size) {
  const auto &[like, curves] = *findLike(transport.calls, kind);
  auto nearest = curves.lower_bound(kind == CallKind::Send ? 2 : size);
  const auto &[measured, curve] =
      nearest == curves.end() ? *curves.rbegin() : *nearest;
  auto from = static_cast<double>(measured), to = static_cast<double>(size);
  double us = curve.at(bytes * getTraffic(kind, to) / getTraffic(like, from));
  double hops = getSteps(kind, to) - getSteps(like, from);
  return std::max(us + hops * transport.protocols.front().hopUs, us / 2);
}

/// The rate at which a member's link in a full host moves data, in bytes per
/// microsecond.
static double getHostRate(const Machine::Transport &transport) {
  const auto &[kind, curves] = *findLike(transport.calls, CallKind::AllGather);
  const auto &[size, curve] = *curves.rbegin();
  const Curve::Point &last = curve.points.back();
  return last.bytes * getTraffic(kind, static_cast<double>(size)) / last.us;
}

static double getUsAcrossHosts(const Machine::Transport &transport,
                               const Machine::Protocol &protocol, CallKind kind,
                               double bytes, double size, double hosts) {
  double local = size / hosts;
  double link = transport.networkGbps * 1e3 * protocol.efficiency;
  if (kind == CallKind::Send || kind == CallKind::AllToAll)
    return protocol.baseUs + protocol.networkHopUs +
           bytes * (kind == CallKind::Send ? 1 : 1 - 1 / hosts) / link;

  // Rings leave a host through the links of all its members.
  double rate =
      local > 1
          ? std::min(link * local, getHostRate(transport) * protocol.efficiency)
          : link;
  double far = getSteps(kind, hosts), near = getSteps(kind, size) - far;
  double ring = near * protocol.hopUs + far * protocol.networkHopUs +
                bytes * getTraffic(kind, size) / rate;
  if (kind != CallKind::AllReduce)
    return protocol.baseUs + ring;
  constexpr double treeEfficiency = 0.92;
  double tree = 2 * ((local - 1) * protocol.treeHopUs +
                     std::log2(hosts) * protocol.treeNetworkHopUs +
                     bytes / (rate * treeEfficiency));
  return protocol.baseUs + std::min(ring, tree);
}

double Machine::getCallUs(const Transport &transport, CallKind kind,
                          double bytes, int64_t size, int64_t hosts) {
  if (hosts <= 1)
    return getUsInHost(transport, kind, bytes, std::max<int64_t>(size, 2));
  double best = std::numeric_limits<double>::infinity();
  for (const Protocol &protocol : transport.protocols)
    best = std::min(best, getUsAcrossHosts(transport, protocol, kind, bytes,
                                           static_cast<double>(size),
                                           static_cast<double>(hosts)));
  // The formulas are kinder than measurements, but more hosts never help.
  return std::max(best, getUsInHost(transport, kind, bytes,
                                    std::max<int64_t>(size / hosts, 2)));
}

} // namespace shoal::runtime
