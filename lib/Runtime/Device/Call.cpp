#include "Runtime/Device/Call.h"

#include "shoal/Runtime/Error.h"

#include <array>

namespace shoal::runtime {
namespace {

constexpr std::array opNames = {"all_reduce",     "reduce",     "broadcast",
                                "reduce_scatter", "all_gather", "all_to_all",
                                "send",           "recv"};
constexpr std::array kindNames = {"sum", "prod",       "max",     "min",
                                  "avg", "umax",       "umin",    "and",
                                  "or",  "square_sum", "maximum", "minimum"};
constexpr std::array scalarNames = {"i8",  "i16",  "i32", "i64",
                                    "f16", "bf16", "f32", "f64"};
constexpr std::array scalarBytes = {1, 2, 4, 8, 2, 2, 4, 8};

bool kindSuitsType(const Call &call) {
  bool isFloat = call.scalar >= ShoalF16;
  switch (call.kind) {
  case ShoalUMax:
  case ShoalUMin:
  case ShoalAnd:
  case ShoalOr:
    return !isFloat;
  case ShoalMaximum:
  case ShoalMinimum:
    return isFloat;
  default:
    return true;
  }
}

void clearUnusedFields(Call &call) {
  if (!call.reduces())
    call.kind = 0;
  if (!call.hasRoot() && !call.isPointToPoint())
    call.peer = 0;
  if (call.op != ShoalReduceScatter && call.op != ShoalAllToAll)
    call.sendBlocks = {};
  if (call.op != ShoalAllGather && call.op != ShoalAllToAll)
    call.recvBlocks = {};
  if (call.sendBlocks.run == 0 && call.recvBlocks.run == 0)
    call.offset = 0;
}

} // namespace

const char *nameOf(ShoalOp op) { return opNames[op]; }

int64_t Call::elementBytes() const { return scalarBytes[scalar]; }

std::string Call::describe() const {
  return concat(opNames[op], " at ", location);
}

Call makeCall(int64_t replica, int64_t groupSize, const ShoalCall &fixed,
              const void *send, void *recv, int64_t peer, int64_t offset) {
  Call call{fixed, static_cast<const std::byte *>(send),
            static_cast<std::byte *>(recv), peer, offset};
  clearUnusedFields(call);

  auto checkRange = [&](const char *what, int64_t value, int64_t end) {
    if (value < 0 || value >= end)
      fail(call.location, ": replica ", replica, " expected ", what,
           " from 0 to ", end - 1, ", but found ", value);
  };
  checkRange("an op", call.op, opNames.size());
  checkRange("a type", call.scalar, scalarNames.size());
  checkRange("a kind", call.kind, kindNames.size());
  checkRange(call.hasRoot() ? "a root" : "a peer", call.peer, groupSize);
  checkRange("a count", call.count, INT64_MAX);
  checkRange("an offset", call.offset, INT64_MAX);
  for (ShoalBlocks blocks : {call.sendBlocks, call.recvBlocks}) {
    checkRange("a run", blocks.run, INT64_MAX);
    checkRange("a width", blocks.width, INT64_MAX);
  }
  if (!kindSuitsType(call))
    fail(call.location, ": replica ", replica, " expected a kind that suits ",
         scalarNames[call.scalar], ", but found ", kindNames[call.kind]);
  return call;
}

void checkAgreement(int64_t firstReplica, const Call &first,
                    int64_t secondReplica, const Call &second) {
  auto compare = [&](const char *what, auto expected, auto found) {
    if (expected != found)
      fail(second.location, ": replica ", secondReplica,
           " disagrees with replica ", firstReplica, "'s ", first.describe(),
           ": expected ", what, " ", expected, ", but found ", found);
  };
  if (!first.isPointToPoint()) {
    compare("op", opNames[first.op], opNames[second.op]);
    compare("kind", kindNames[first.kind], kindNames[second.kind]);
    compare("root", first.peer, second.peer);
  }
  compare("type", scalarNames[first.scalar], scalarNames[second.scalar]);
  compare("count", first.count, second.count);
  compare("offset", first.offset, second.offset);
  compare("send run", first.sendBlocks.run, second.sendBlocks.run);
  compare("send width", first.sendBlocks.width, second.sendBlocks.width);
  compare("recv run", first.recvBlocks.run, second.recvBlocks.run);
  compare("recv width", first.recvBlocks.width, second.recvBlocks.width);
  // The compiler orders, cuts and removes each op by itself, so two ops that
  // happen to look alike need not belong together.
  if (!first.isPointToPoint() && first.location != second.location)
    compare("the op at", std::string_view(first.location),
            std::string_view(second.location));
}

} // namespace shoal::runtime
