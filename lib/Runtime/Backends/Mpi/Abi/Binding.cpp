/// \file
/// Compiled once against each MPI's header, whose types and constants differ.

#include "Runtime/Backends/Mpi/Binding.h"

#include "shoal/Runtime/Error.h"

#include <bit>
#include <dlfcn.h>
#include <mpi.h>
#include <mutex>

#ifdef OPEN_MPI
// Its constants are the addresses of variables in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name) static_cast<type>(find(#name))
#define SHOAL_BIND bindOpenMpi
#else
#define SHOAL_BIND bindMpich
#endif

/// Calls a function of MPI, which is looked up the first time.
#define SHOAL_CALL(name, ...)                                                  \
  [&] {                                                                        \
    static auto *function = reinterpret_cast<decltype(&(name))>(find(#name));  \
    check(function(__VA_ARGS__), #name);                                       \
  }()

namespace shoal::runtime {
namespace {

/// MPI's own handles are pointers or `int`s.
template <typename T>
using Bits = std::conditional_t<std::is_pointer_v<T>, uint64_t, uint32_t>;

template <typename T>
Binding::Handle wrap(T handle) {
  return std::bit_cast<Bits<T>>(handle);
}

template <typename T>
T unwrap(Binding::Handle handle) {
  return std::bit_cast<T>(static_cast<Bits<T>>(handle));
}

class Mpi final : public Binding {
public:
  explicit Mpi(void *library) : library(library), byte(MPI_BYTE) {}

  bool initialize() override {
    int initialized = 0, finalized = 0, level = 0;
    SHOAL_CALL(MPI_Initialized, &initialized);
    SHOAL_CALL(MPI_Finalized, &finalized);
    if (finalized)
      fail("expected MPI to be usable, but the program has finalized it");
    if (initialized)
      SHOAL_CALL(MPI_Query_thread, &level);
    else
      SHOAL_CALL(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE,
                 &level);
    if (level < MPI_THREAD_SERIALIZED)
      fail("expected MPI to allow calls from several threads, but it does "
           "not; ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more");
    return !initialized;
  }

  void finalize() override { SHOAL_CALL(MPI_Finalize, ); }

  /// The attributes of `MPI_COMM_SELF` are deleted first of all.
  void onFinalize(std::function<void()> callback) override {
    finalizing = std::move(callback);
    auto copy = [](MPI_Comm, int, void *, void *, void *, int *copied) {
      *copied = 0;
      return MPI_SUCCESS;
    };
    auto erase = [](MPI_Comm, int, void *self, void *) {
      static_cast<Mpi *>(self)->finalizing();
      return MPI_SUCCESS;
    };
    int key = 0;
    SHOAL_CALL(MPI_Comm_create_keyval, copy, erase, &key, nullptr);
    SHOAL_CALL(MPI_Comm_set_attr, MPI_COMM_SELF, key, this);
  }

  void abort() override { SHOAL_CALL(MPI_Abort, MPI_COMM_WORLD, 1); }

  Handle duplicateWorld() override {
    MPI_Comm made;
    SHOAL_CALL(MPI_Comm_dup, MPI_COMM_WORLD, &made);
    SHOAL_CALL(MPI_Comm_set_errhandler, made, MPI_ERRORS_RETURN);
    return wrap(made);
  }

  Handle split(Handle whole, int group, int rank) override {
    MPI_Comm made;
    SHOAL_CALL(MPI_Comm_split, unwrap<MPI_Comm>(whole), group, rank, &made);
    return wrap(made);
  }

  int rankIn(Handle communicator) override {
    std::lock_guard lock(mutex);
    int rank = 0;
    SHOAL_CALL(MPI_Comm_rank, unwrap<MPI_Comm>(communicator), &rank);
    return rank;
  }

  int sizeOf(Handle communicator) override {
    std::lock_guard lock(mutex);
    int size = 0;
    SHOAL_CALL(MPI_Comm_size, unwrap<MPI_Comm>(communicator), &size);
    return size;
  }

  Handle send(Envelope to, const void *data, int bytes,
              bool synchronous) override {
    std::lock_guard lock(mutex);
    auto over = unwrap<MPI_Comm>(to.communicator);
    MPI_Request made;
    if (synchronous)
      SHOAL_CALL(MPI_Issend, data, bytes, byte, to.peer, to.tag, over, &made);
    else
      SHOAL_CALL(MPI_Isend, data, bytes, byte, to.peer, to.tag, over, &made);
    return wrap(made);
  }

  Handle receive(Envelope from, void *data, int bytes) override {
    std::lock_guard lock(mutex);
    MPI_Request made;
    SHOAL_CALL(MPI_Irecv, data, bytes, byte, sourceOf(from), from.tag,
               unwrap<MPI_Comm>(from.communicator), &made);
    return wrap(made);
  }

  bool probe(Envelope from) override {
    std::lock_guard lock(mutex);
    int found = 0;
    MPI_Status status;
    SHOAL_CALL(MPI_Iprobe, sourceOf(from), from.tag,
               unwrap<MPI_Comm>(from.communicator), &found, &status);
    return found != 0;
  }

  bool test(Handle handle) override {
    std::lock_guard lock(mutex);
    auto request = unwrap<MPI_Request>(handle);
    int done = 0;
    MPI_Status status;
    SHOAL_CALL(MPI_Test, &request, &done, &status);
    return done != 0;
  }

private:
  static int sourceOf(Envelope from) {
    return from.peer == anyPeer ? MPI_ANY_SOURCE : from.peer;
  }

  /// A program that links MPI has copies of its variables, and a profiler has
  /// its own functions. Those are the ones in use.
  void *find(const char *symbol) const {
    for (void *scope : {static_cast<void *>(RTLD_DEFAULT), library})
      if (void *address = dlsym(scope, symbol))
        return address;
    fail("expected the MPI library to define ", symbol, ", but it does not");
  }

  void check(int code, const char *function) const {
    if (code == MPI_SUCCESS)
      return;
    std::string text(MPI_MAX_ERROR_STRING, 0);
    int length = 0;
    reinterpret_cast<decltype(&MPI_Error_string)>(find("MPI_Error_string"))(
        code, text.data(), &length);
    fail(function, " failed: ", text.substr(0, length));
  }

  void *library;
  MPI_Datatype byte;
  /// The host program may have asked for no more than `MPI_THREAD_SERIALIZED`.
  std::mutex mutex;
  std::function<void()> finalizing;
};

} // namespace

std::unique_ptr<Binding> SHOAL_BIND(void *library) {
  return std::make_unique<Mpi>(library);
}

} // namespace shoal::runtime
