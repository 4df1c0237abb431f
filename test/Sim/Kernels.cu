// The tests' kernels: plain C++ that Clang compiles for the NVPTX target.

#include "Scalars.h"

#define KERNEL extern "C" [[clang::nvptx_kernel]] void
#define SHARED static __attribute__((address_space(3), loader_uninitialized))

static u32 thread() { return __nvvm_read_ptx_sreg_tid_x(); }
static u32 block() { return __nvvm_read_ptx_sreg_ctaid_x(); }
static u64 index() {
  return u64(block()) * __nvvm_read_ptx_sreg_ntid_x() + thread();
}

template <typename T, int Lanes>
struct Pack {
  using Type __attribute__((ext_vector_type(Lanes))) = T;
};
template <typename T>
struct Pack<T, 1> {
  using Type = T;
};

#define PARAMETERS(T, a, b, chosen, ...) chosen
#define LIBDEVICE(name, ulps, ...)                                             \
  extern "C" f32 __nv_##name##f PARAMETERS(, __VA_ARGS__, (f32, f32), (f32));  \
  extern "C" f64 __nv_##name PARAMETERS(, __VA_ARGS__, (f64, f64), (f64));
#include "Libdevice.def"

#define OPERATION(name, T, R, lanes, mode, ulps, onDevice, onHost)             \
  KERNEL name(const Pack<T, lanes>::Type *__restrict inputs, u64 count,        \
              Pack<R, lanes>::Type *__restrict results) {                      \
    u64 i = index();                                                           \
    if (i >= count)                                                            \
      return;                                                                  \
    [[maybe_unused]] auto a = inputs[i], b = inputs[count + i],                \
                          c = inputs[2 * count + i];                           \
    results[i] = onDevice;                                                     \
  }
#include "Operations.def"

KERNEL sumRows(const i32 *rows, u64 length, i32 *sums) {
  SHARED i32 partial[32];
  i32 sum = 0;
  for (u64 i = thread(); i < length; i += __nvvm_read_ptx_sreg_ntid_x())
    sum += rows[block() * length + i];
  for (int distance = 16; distance; distance /= 2)
    sum += __nvvm_shfl_sync_bfly_i32(~0u, sum, distance, 31);
  if (thread() % 32 == 0)
    partial[thread() / 32] = sum;
  __syncthreads();
  if (thread() >= 32)
    return;
  sum = thread() < __nvvm_read_ptx_sreg_ntid_x() / 32 ? partial[thread()] : 0;
  for (int distance = 16; distance; distance /= 2)
    sum += __nvvm_shfl_sync_down_i32(~0u, sum, distance, 31);
  if (thread() == 0)
    sums[block()] = sum;
}

/// Shuffles within groups of 8 lanes.
KERNEL shuffles(i32 *out) {
  out[thread()] = __nvvm_shfl_sync_up_i32(~0u, thread(), 3, 24 << 8);
  out[32 + thread()] = __nvvm_shfl_sync_idx_i32(~0u, thread(), 5, 24 << 8 | 31);
}

__attribute__((address_space(4))) i32 squares[4] = {0, 1, 4, 9};

[[gnu::noinline]] static void addTo(i32 *target, i32 value) {
  *target += value;
}

/// Passes generic addresses of three spaces to a function.
KERNEL spaces(i32 *out) {
  SHARED i32 shared[32];
  i32 local[2] = {100, 200};
  shared[thread()] = 10;
  addTo(&local[thread() % 2], squares[thread() % 4]);
  addTo((i32 *)&shared[thread()], local[thread() % 2]);
  addTo(&out[thread()], shared[thread()]);
}

KERNEL branchTable(u32 *values) {
  u32 &value = values[thread()];
  switch (thread()) {
  case 0:
    value += 5;
    break;
  case 1:
    value *= 3;
    break;
  case 2:
    value /= 4;
    break;
  case 3:
    value ^= 1;
    break;
  case 4:
    value %= 7;
    break;
  case 5:
    value <<= 2;
    break;
  }
}

KERNEL fill(i32 *out, u64 stride, u64 value) { out[index() * stride] = value; }

KERNEL stop() { __builtin_trap(); }
