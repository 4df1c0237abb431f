/// \file
/// Tells when a device reached points in its work.

#ifndef SHOAL_RUNTIME_DEVICE_DEVICECLOCK_H
#define SHOAL_RUNTIME_DEVICE_DEVICECLOCK_H

#include "shoal/Runtime/Trace/TraceFile.h"

namespace shoal::runtime {

/// Holds a fixed number of marks, which are numbered from 0.
class DeviceClock {
public:
  virtual ~DeviceClock() = default;

  virtual void start() = 0;
  /// Sets a mark behind the work that `lane` has been given so far.
  virtual void mark(int64_t number, Lane lane) = 0;
  /// Once that work is done: the microseconds from the start to a mark.
  virtual double read(int64_t number) const = 0;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_DEVICECLOCK_H
