"""The models in PyTorch over Gloo, with fused Adam. The variant is "eager", "compile" or "fsdp2".

Data parallelism is DDP or FSDP2. Tensor parallelism is written as in Megatron-LM.
"""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from .models import HEADS, RATE, REPLICAS, Model, Tree

RANK = int(os.environ["RANK"])


def _summed(x: Tree) -> Tree:
    x = x.clone()
    distributed.all_reduce(x)
    return x


class _Enter(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, slope: _summed(slope))


class _Leave(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(lambda _, x: _summed(x))
    backward = staticmethod(lambda _, slope: slope)


class _Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Model, weights: Tree) -> None:
        super().__init__()
        self.is_transformer, self.is_split = model.is_transformer, model.is_tensor_parallel
        self.w = torch.nn.ParameterDict()
        for name, array in weights.items():
            weight, dim = torch.from_numpy(array), model.split_dim(name)
            weight = weight if dim is None else weight.chunk(REPLICAS, dim)[RANK]
            self.w[name] = weight.t().contiguous()

    def columns(self, x: Tree, name: str) -> Tree:
        return functional.linear(x, self.w[name], self.w[f"{name}_bias"])

    def rows(self, x: Tree, name: str) -> Tree:
        if not self.is_split:
            return self.columns(x, name)
        return _Leave.apply(functional.linear(x, self.w[name])) + self.w[f"{name}_bias"]

    def norm(self, x: Tree, n: int) -> Tree:
        normal = functional.layer_norm(x, x.shape[-1:], self.w[f"scale{n}"], self.w[f"shift{n}"])
        return _Enter.apply(normal) if self.is_split else normal

    def forward(self, x: Tree) -> Tree:
        if not self.is_transformer:
            return torch.tanh(self.columns(x, "dense"))
        normal, by_head = self.norm(x, 1), (-1, x.shape[2] // HEADS)
        query, key, value = (
            self.columns(normal, name).unflatten(2, by_head).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.rows(mixed.transpose(1, 2).flatten(2), "mix")
        up = self.columns(self.norm(x, 2), "up")
        return x + self.rows(functional.gelu(up, approximate="tanh"), "down")


def prepare(model: Model, variant: str) -> tuple[Callable[[], float], dict[str, Any]]:
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", os.environ["STORE"], rank=RANK, world_size=REPLICAS)
    weights, *batch = model.data()
    network: Any = torch.nn.Sequential(*(_Layer(model, layer) for layer in weights))
    x, target = map(torch.from_numpy, batch)
    if not model.is_tensor_parallel:
        x, target = x.chunk(REPLICAS)[RANK], target.chunk(REPLICAS)[RANK]
        if variant == "fsdp2":
            mesh = init_device_mesh("cpu", (REPLICAS,))
            for part in [*network, network]:
                fully_shard(part, mesh=mesh)
        else:
            network = DistributedDataParallel(network, gradient_as_bucket_view=True)
    adam = torch.optim.Adam(network.parameters(), RATE, fused=True)
    network = torch.compile(network) if variant == "compile" else network

    def step() -> float:
        """Returns this process's own loss, so that no step waits for one more collective."""
        adam.zero_grad()
        loss = functional.mse_loss(network(x), target)
        loss.backward()
        adam.step()
        return float(loss.detach())

    return step, {}
