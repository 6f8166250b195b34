"""Running a training step as a CUDA graph, since kernel launch overhead dominates a small network's step time."""

from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from t2f_core.runtime.device import Runtime

Terms = dict[str, Tensor]
_WARM_UP_CALLS = 2  # eager calls, in which cuDNN selects its kernels and the optimizers allocate their state


class CudaGraphRunner:
    """Calls `step(variant, *inputs)` on the device. The step must not synchronise with the GPU, and may branch only
    on `variant`. On a single GPU each variant is captured once and replayed; elsewhere `step` runs eagerly.
    """

    def __init__(self, step: Callable[..., Terms], runtime: Runtime) -> None:
        self.step = step
        self.device = runtime.device
        can_capture = runtime.device.type == "cuda" and runtime.distributed.world_size == 1
        self.stream = torch.cuda.Stream() if can_capture else None
        self.static_inputs: list[Tensor] = []
        self.call_counts: Counter[Hashable] = Counter()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Terms]] = {}

    def __call__(self, variant: Hashable, *inputs: Tensor) -> Terms:
        """Run the step's `variant` on `inputs`, which are on the CPU and have the same shapes at every call."""
        if self.stream is None:
            return self.step(variant, *(tensor.to(self.device) for tensor in inputs))
        self.static_inputs = self.static_inputs or [torch.empty_like(tensor, device=self.device) for tensor in inputs]
        # A copy from pinned memory is asynchronous, so the next batch is read while this one trains.
        for static_input, new_input in zip(self.static_inputs, inputs, strict=True):
            static_input.copy_(new_input.pin_memory(), non_blocking=True)
        self.call_counts[variant] += 1
        if self.call_counts[variant] <= _WARM_UP_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                terms = self._run_step(variant)
            torch.cuda.current_stream().wait_stream(self.stream)
            return terms
        if variant not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.stream):
                self.graphs[variant] = graph, self._run_step(variant)
        graph, terms = self.graphs[variant]
        graph.replay()
        return terms

    def _run_step(self, variant: Hashable) -> Terms:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            return {name: term.detach() for name, term in self.step(variant, *self.static_inputs).items()}
