"""Data-parallel batch slicing and collective operations. In a single process, each is a no-op."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from t2f_core.errors import InputError


@dataclass(frozen=True)
class DistributedContext:
    """This process's `rank` among `world_size`. All processes must call the collectives in the same order."""

    rank: int = 0
    world_size: int = 1
    device: str = "cpu"  # the device of the tensors that the backend communicates

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def get_batch_slice(self, key: str, batch_size: int, group_size: int = 1) -> slice:
        """This process's rows of `batch_size`, in whole groups of `group_size`. Errors name the parameter `key`."""
        group_count = batch_size // math.gcd(group_size, batch_size)
        if group_count % self.world_size:
            reason = "evenly"
            if batch_size % self.world_size == 0:
                reason = f"without cutting the discriminator's groups of {batch_size // group_count}"
            counts = ", ".join(str(count) for count in range(1, group_count + 1) if group_count % count == 0)
            raise InputError(
                f"{key}: {batch_size} does not split over {self.world_size} processes {reason}; "
                f"make it a multiple of {self.world_size * group_size}, or use one of these process counts: {counts}"
            )
        return self.get_local_slice(batch_size // self.world_size)

    def get_local_slice(self, local_batch_size: int) -> slice:
        """This process's rows of the global batch, where every process has `local_batch_size` rows."""
        return slice(self.rank * local_batch_size, (self.rank + 1) * local_batch_size)

    def wrap_ddp(self, network: nn.Module) -> Callable[..., Tensor]:
        """Wrap `network` so that its backward pass averages its gradients over the processes.

        The result is not an nn.Module, so a trainer that stores it gains no state dict entries.
        """
        if self.world_size == 1:
            return partial(network)
        return partial(DistributedDataParallel(_ParameterHolder(network)), network)

    def all_reduce_any(self, flag: bool) -> bool:
        """Whether `flag` is true in any process."""
        if self.world_size == 1:
            return flag
        return bool(self.all_gather(torch.tensor([float(flag)], device=self.device)).any())

    def all_gather(self, local_rows: Tensor) -> Tensor:
        """Every process's `local_rows`, detached and concatenated in rank order."""
        if self.world_size == 1:
            return local_rows.detach()
        local_rows = local_rows.detach().contiguous()
        gathered = [torch.empty_like(local_rows) for _ in range(self.world_size)]
        dist.all_gather(gathered, local_rows)
        return torch.cat(gathered)

    def all_reduce_means(self, terms: Mapping[str, Tensor]) -> dict[str, float]:
        """The mean over the processes of each scalar in `terms`."""
        values = [term.item() for term in terms.values()]
        if self.world_size > 1:
            local_row = torch.tensor([values], dtype=torch.float64, device=self.device)
            values = self.all_gather(local_row).mean(dim=0).tolist()
        return dict(zip(terms, values, strict=True))

    def broadcast_object[T](self, value: T) -> T:
        """The main process's `value`: tensors, numbers and strings. It is loaded with `weights_only`: no code runs."""
        if self.world_size == 1:
            return value
        buffer = io.BytesIO()
        if self.is_main_process:
            torch.save(value, buffer)
        byte_count = torch.tensor(buffer.tell(), device=self.device)
        dist.broadcast(byte_count, 0)
        if self.is_main_process:
            dist.broadcast(torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8).to(self.device), 0)
            return value
        data = torch.empty(int(byte_count), dtype=torch.uint8, device=self.device)
        dist.broadcast(data, 0)
        return cast(T, torch.load(io.BytesIO(data.cpu().numpy().tobytes()), map_location="cpu", weights_only=True))


SINGLE_PROCESS = DistributedContext()


class _ParameterHolder(nn.Module):
    """Exposes a network's parameters to DistributedDataParallel, but not its buffers, which would be broadcast."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.weights = nn.ParameterList(network.parameters())

    def forward(self, call: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        return call(*args, **kwargs)
