"""An array on a GPU, as another library would offer it through DLPack."""

import ctypes
import struct
import weakref

import numpy as np

CUDA_DEVICE, MANAGED_DEVICE = 2, 13


def _free(cuda, context, address, gpu):
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemFree_v2(address) == 0
    assert cuda.cuCtxSetCurrent(None) == 0
    assert cuda.cuDevicePrimaryCtxRelease_v2(gpu) == 0


class OnGpu:
    """Copies `array` to a GPU, and stands for the view of that copy which `select` takes."""

    device = CUDA_DEVICE

    def __init__(self, array, gpu, select=lambda whole: whole):
        cuda = ctypes.CDLL("libcuda.so.1")
        context, address, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        assert cuda.cuInit(0) == 0
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu) == 0
        assert cuda.cuCtxSetCurrent(context) == 0
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
        assert cuda.cuMemcpyHtoD_v2(address, ctypes.c_void_p(array.ctypes.data), size) == 0
        weakref.finalize(self, _free, cuda, context, address, gpu)
        # It gives the shape, the strides and the type. Its values must not be the right ones.
        blank = np.zeros_like(array)
        self.model, self.gpu = select(blank), gpu
        self.address = address.value + self.model.ctypes.data - blank.ctypes.data

    def __dlpack_device__(self):
        return self.device, self.gpu

    def __dlpack__(self, stream=None):
        capsule = self.model.__dlpack__()
        open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        start = struct.pack("Qii", self.address, self.device, self.gpu)
        ctypes.memmove(tensor, start, len(start))
        return capsule


class StillWritten(OnGpu):
    """Managed memory, which a stream of its producer has yet to fill with `array`.

    Pinned memory stands in for it. The host can read both, and sees old bytes until it has waited.
    """

    device = MANAGED_DEVICE

    def __init__(self, array, gpu):
        super().__init__(array, gpu)
        cuda = ctypes.CDLL("libcuda.so.1")
        memory, stream, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        assert cuda.cuCtxSynchronize() == 0
        assert cuda.cuMemHostAlloc(ctypes.byref(memory), size, 1) == 0
        assert cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0
        assert cuda.cuMemcpyDtoHAsync_v2(memory, ctypes.c_uint64(self.address), size, stream) == 0
        self.address = memory.value
        weakref.finalize(self, cuda.cuMemFreeHost, memory)
        weakref.finalize(self, cuda.cuStreamDestroy_v2, stream)
