"""The device, precision, threads and processes that a computation runs with."""

import ctypes
import platform
from dataclasses import dataclass

import torch

from t2f_core.errors import InputError
from t2f_core.runtime.distributed import SINGLE_PROCESS, DistributedContext

_M_TRIM_THRESHOLD = -1  # mallopt parameters, from glibc's malloc.h
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_MAX_HEAP_TENSOR_BYTES = 250_000_000  # larger tensors would fragment the heap by gigabytes


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    distributed: DistributedContext = SINGLE_PROCESS

    @classmethod
    def from_options(
        cls, device: str = "auto", precision: str = "auto", distributed: DistributedContext = SINGLE_PROCESS
    ) -> Runtime:
        """An `auto` `device` is CUDA, MPS or the CPU; an `auto` `precision` is bf16 unless emulated (20x slower)."""
        if device == "auto":
            device = next(filter(is_device_available, ("cuda", "mps", "cpu")))
        if not is_device_available(device):
            raise InputError(f"runtime.device: this machine has no {device} device")
        if precision == "auto":
            precision = "bf16" if _has_bf16(device) else "fp32"
        return cls(torch.device(device), torch.bfloat16 if precision == "bf16" else torch.float32, distributed)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def move_to_device[Network: torch.nn.Module](self, network: Network) -> Network:
        """Move `network` to the device, with channels-last convolution weights."""
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def get_description(self) -> dict[str, str]:
        """The settings that must match for a rerun to give identical numbers."""
        precision = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        return {"device": self.device.type, "precision": precision, "threads": str(torch.get_num_threads())}


def is_device_available(device: str) -> bool:
    """Whether this machine has `device`: `cuda`, `mps` or `cpu`. `auto` is always available."""
    return device not in ("cuda", "mps") or torch.get_device_module(device).is_available()


def _has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def tune_process(threads: int | None = None) -> None:
    """Use `threads` threads and speed up CPU work. The effect is process-wide, so only entry points call this."""
    if threads:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # subnormal gradients make arithmetic many times slower
    if platform.libc_ver()[0] == "glibc":
        # Stop returning each large tensor to the kernel, which costs a page fault per page at the next step.
        libc = ctypes.CDLL(None)
        if not libc.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_TENSOR_BYTES):  # glibc before 2.35 rejects the value
            libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
