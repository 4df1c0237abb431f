/// \file
/// The module `shoal._native`, which `_native.pyi` describes.

#include "Gil.h"

#include "Bindings.h"
#include "Compiler.h"
#include "Executable.h"
#include "Runtime/Array/Conversion.h"
#include "Signals.h"
#include "Spread.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Runner.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace shoal::python {

using namespace runtime;

namespace {

using CutFields = std::tuple<int64_t, int64_t, Groups>;

/// Another library's array, on the host or on a GPU.
struct Foreign {
  nb::ndarray<nb::ro> array;

  /// Returns its memory from byte `start` on. Call it without the lock.
  Buffer borrow(int64_t start, int64_t bytes) const {
    Place place;
    // The host can read managed memory, but would not wait for its producer.
    if (array.device_type() == nb::device::cuda::value ||
        array.device_type() == nb::device::cuda_managed::value) {
      checkGpusUsable();
      place.gpu = array.device_id();
    }
    auto *data = static_cast<std::byte *>(const_cast<void *>(array.data()));
    return Buffer::adopt(data + start, bytes, place, nullptr);
  }
  Buffer borrowDense() const { return borrow(0, array.nbytes()); }
};

Buffer borrow(const Bytes &bytes) {
  return Buffer::adopt(bytes.data(), bytes.nbytes(), {}, nullptr);
}

const ElementType &elementType(const std::string &name) {
  const ElementType *type = findElementType(name);
  if (!type)
    fail("expected an element type, but got '", name, "'");
  return *type;
}

bool convert(const Foreign &source, const std::string &from, const Shape &shape,
             const std::string &to, bool isUnsigned, const Bytes &converted) {
  auto conversion = Conversion::find(from, elementType(to), isUnsigned);
  if (!conversion)
    return false;
  WithoutGil unlocked;
  Buffer whole = source.borrowDense();
  if (!whole.place().isHost()) {
    Buffer staged(whole.size());
    staged.copyFrom(0, whole, 0, whole.size());
    whole = std::move(staged);
  }
  conversion->convertArray(borrow(converted).data(), whole.data(), shape);
  return true;
}

void bindError(nb::module_ &module) {
  nb::object type = nb::steal(PyErr_NewExceptionWithDoc(
      "shoal.Error", "A program could not be compiled or run.",
      PyExc_RuntimeError, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error &error) {
          // If a signal handler stopped the step, its exception is the cause.
          if (!PyErr_Occurred())
            PyErr_SetObject(static_cast<PyObject *>(type),
                            toText(error.what()).ptr());
        }
      },
      type.release().ptr());
}

void bindForeign(nb::module_ &module) {
  nb::class_<Foreign>(module, "Foreign")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def("describe",
           [](const Foreign &self) {
             const auto &array = self.array;
             nb::dlpack::dtype type = array.dtype();
             return std::tuple(
                 std::tuple(type.code, type.bits, type.lanes),
                 Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                 Shape(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                 array.device_type());
           })
      .def(
          "read",
          [](const Foreign &self, int64_t start, const Bytes &to) {
            WithoutGil unlocked;
            self.borrow(start, to.nbytes()).download(0, to.data(), to.nbytes());
          })
      .def("convert", convert);
  module.def("to_dlpack",
             [](const Bytes &bytes, const std::vector<size_t> &shape,
                uint8_t code, uint8_t bits) {
               return nb::ndarray<nb::array_api, nb::device::cpu>(
                   bytes.data(), shape.size(), shape.data(), nb::cast(bytes),
                   nullptr, {code, bits, 1});
             });
}

void bindStorage(nb::module_ &module) {
  nb::class_<Storage>(module, "Storage")
      .def("check",
           [](Storage &self, const std::string &what) { self.get(what); })
      .def("copy",
           [](Storage &self) {
             Storage array = self.get();
             WithoutGil unlocked;
             // A step copies a chunk that anything else refers to.
             if (!array.packing)
               array.memory = array.memory->copy();
             return array;
           })
      .def("assign", [](Storage &self, Storage &other) { self = other.get(); })
      .def("give_up", &Storage::giveUp)
      .def_prop_ro("is_given_up", [](Storage &self) { return !self.recover(); })
      .def_prop_ro("is_packed",
                   [](const Storage &self) { return self.packing != nullptr; })
      .def_prop_ro("is_sharded",
                   [](const Storage &self) {
                     return self.packing && mapOf(self).isSharded();
                   })
      .def("read", [](Storage &self, size_t replica, const Bytes &to) {
        Storage array = self.get();
        WithoutGil unlocked;
        Buffer piece = borrow(to);
        if (replica >= array.memory->devices().size())
          throw std::out_of_range("no such replica");
        if (!array.memory->isHere(replica))
          fail("expected this process's own replica, but got ", replica,
               "; np.asarray gathers the whole array");
        if (isSpread(array.memory->devices()) && mapOf(array).isSharded())
          array = unpack(array);
        mapOf(array).planCopies(
            StorageMap(piece.size()), replica,
            [&](int64_t holder, int64_t from, int64_t offset, int64_t bytes) {
              piece.copyFrom(offset, (*array.memory)[holder], from, bytes);
            });
      });
  nb::class_<Packer>(module, "Packer")
      .def(nb::init<>())
      .def("scatter", [](Packer &self, const Storage &like,
                         const Foreign &whole, const Devices &devices) {
        std::shared_ptr<const Layout> packing = like.packing;
        if (!packing)
          fail("expected a packed array");
        WithoutGil unlocked;
        Storage array = self.allocate(std::move(packing), devices);
        fillPacked(whole.borrowDense(), array);
        return array;
      });
  module.def("memory_used", memoryUsed);
  module.def("place", place);
}

Layout makeLayout(const std::string &type, Shape shape, int64_t replicas,
                  Groups shared, const std::vector<CutFields> &cuts) {
  Tensor tensor;
  tensor.name = "array";
  tensor.type = &elementType(type);
  tensor.shape = std::move(shape);
  tensor.shared = std::move(shared);
  for (const auto &[dim, size, over] : cuts)
    tensor.cuts.push_back({dim, size, over});
  return {tensor, replicas};
}

void bindLayout(nb::module_ &module) {
  module.def("make_layout", makeLayout);
  nb::class_<Layout>(module, "Layout")
      .def_prop_ro("shape", [](const Layout &self) { return self.shape(); })
      .def_prop_ro("explanation",
                   [](const Layout &self) { return self.explanation(); })
      .def("boxes",
           [](const Layout &self) {
             std::vector<std::pair<Shape, Shape>> boxes;
             for (int64_t replica = 0; replica < self.replicas; ++replica) {
               const auto &piece = self.pieces()[self.pieceOf(replica)];
               boxes.emplace_back(piece.origin, piece.extent);
             }
             return boxes;
           })
      .def("scatter",
           [](const Layout &self, const Foreign &whole, Devices devices) {
             WithoutGil unlocked;
             auto memory = std::make_shared<Memory>(self.localBytes(),
                                                    std::move(devices));
             self.scatter(whole.borrowDense(), *memory);
             return Storage{memory};
           })
      .def("assemble",
           [](const Layout &self, const std::vector<Foreign> &pieces,
              Devices devices) {
             WithoutGil unlocked;
             auto memory = std::make_shared<Memory>(self.localBytes(),
                                                    std::move(devices));
             for (int64_t replica = 0; replica < self.replicas; ++replica)
               if (memory->isHere(replica))
                 (*memory)[replica].copyFrom(
                     0, pieces.at(replica).borrowDense(), 0, self.localBytes());
             self.clearPadding(*memory);
             return Storage{memory};
           })
      .def("gather", [](const Layout &self, Storage &storage, const Bytes &to) {
        Storage array = storage.get();
        WithoutGil unlocked;
        Buffer whole = borrow(to);
        (array.packing ? *array.packing : self).gather(*array.memory, whole);
      });
}

nb::list describeTensors(const std::vector<Tensor> &tensors) {
  nb::list described;
  for (const Tensor &tensor : tensors) {
    std::vector<CutFields> cuts;
    cuts.reserve(tensor.cuts.size());
    for (const Cut &cut : tensor.cuts)
      cuts.emplace_back(cut.dim, cut.size, cut.over);
    described.append(nb::make_tuple(toText(tensor.name),
                                    toText(tensor.type->name), tensor.shape,
                                    tensor.shared, cuts, tensor.next));
  }
  return described;
}

void bindCompiler(nb::module_ &module) {
  nb::class_<Image>(module, "Image")
      .def_prop_ro("replicas",
                   [](const Image &self) { return self.manifest.replicas; })
      .def_prop_ro("backend",
                   [](const Image &self) { return self.manifest.backend; })
      .def("arguments",
           [](const Image &self) {
             return describeTensors(self.manifest.signature.arguments);
           })
      .def("results",
           [](const Image &self) {
             return describeTensors(self.manifest.signature.results);
           })
      .def("report",
           [](const Image &self) {
             return toText(toJson(self.manifest.report));
           })
      .def("serialize", [](const Image &self) {
        std::string file = serialize(self);
        return nb::bytes(file.data(), file.size());
      });
  module.def("read_image",
             [](const nb::bytes &path) { return readImage(toString(path)); });
  module.def("compile_flags", compileFlags);
  module.def("compiler_identity", compilerIdentity);
  module.def("compile", [](const nb::bytes &source, const nb::bytes &name,
                           const std::vector<std::string> &words) {
    std::string_view text(source.c_str(), source.size());
    std::string file = toString(name);
    auto [image, warnings] = [&] {
      WithoutGil unlocked;
      return compile(text, file, words);
    }();
    return std::pair(std::move(image), toText(warnings));
  });
}

void bindProcesses(nb::module_ &module) {
  module.attr("ELSEWHERE") = elsewhere;
  module.def("count_processes", countProcesses, nb::call_guard<WithoutGil>());
  module.def("agree", [](const std::string &claim) {
    WithoutGil unlocked;
    together(claim, [](Processes &) {});
  });
  module.def("abandon_job", [](const nb::bytes &cause) {
    std::string text = toString(cause);
    WithoutGil unlocked;
    abandonJob(text);
  });
}

void bindExecutable(nb::module_ &module) {
  module.def("holding_signals", [](const nb::callable &function) {
    SignalHold hold;
    return function();
  });
  nb::class_<Executable>(module, "Executable")
      .def("__init__",
           [](Executable *self, const Image &image, std::vector<int> devices,
              const std::vector<std::string> &words) {
             RunOptions options;
             applyOptions(describeOptions(options), words);
             options.session.devices = std::move(devices);
             new (self) Executable(image, options.session);
           })
      .def("model", &Executable::model)
      .def("pack",
           [](const Executable &self, const std::vector<Storage *> &arguments,
              const Devices &devices, const nb::callable &fetch) {
             return self.pack(arguments, devices,
                              [&](size_t position, Storage &to) {
                                auto whole = nb::cast<Foreign>(fetch(position));
                                WithoutGil unlocked;
                                fillPacked(whole.borrowDense(), to);
                              });
           })
      .def("run",
           [](const Executable &self, const std::vector<Storage *> &arguments,
              bool lags) { return self.run(arguments, lags); });
}

} // namespace
} // namespace shoal::python

NB_MODULE(_native, module) {
  using namespace shoal::python;
  // Arrays that a daemon thread or a cycle holds at exit are not our leaks.
  nb::set_leak_warnings(false);
  Py_AtExit(releaseSpares);
  findMainThread();
  bindError(module);
  bindForeign(module);
  bindStorage(module);
  bindLayout(module);
  bindCompiler(module);
  bindProcesses(module);
  bindExecutable(module);
  bindCheckpoints(module);
}
