"""The PyTorch twin of methods/learned/network.py. Time is the first axis and channels the last."""

import numpy as np
import torch
from torch import Tensor, nn

from rtsep.methods.learned.network import DRY, STRIDE, SUFFIXES, Size, size_of
from rtsep.methods.models import Arrays
from rtsep.runtime.lstm import LARGEST_CELL

MARGIN = STRIDE // 2  # lines of zeros on either side of the features


class Block(nn.Module):
    def __init__(self, size: Size, shifted: bool) -> None:
        super().__init__()
        self.shifted = shifted
        self.state_sizes = [size.wide] * 2 + [size.bands * size.width] * 2  # each LSTM's hidden state and cell
        self.squeeze = nn.Linear(size.width, size.context)
        self.gather = nn.Linear(size.bands * size.context, size.wide)
        self.wide = nn.LSTM(size.wide, size.wide)
        self.spread = nn.Linear(size.wide, size.bands * size.context)
        self.band = nn.LSTM(size.width + size.context, size.width)
        with torch.no_grad():
            for lstm in (self.wide, self.band):
                lstm.bias_ih_l0[lstm.hidden_size : 2 * lstm.hidden_size] += 1

    def forward(self, by_band: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        frames, clips, bands, width = by_band.shape
        parts = state.split(self.state_sizes, 1)
        wide_state = tuple(part[None].contiguous() for part in parts[:2])
        band_state = tuple(part.reshape(1, -1, width).contiguous() for part in parts[2:])
        wide, wide_state = self.wide(self.gather(self.squeeze(by_band).relu().flatten(2)), wide_state)
        heard = [by_band]
        if self.shifted:
            below, above, own = by_band.split([width // 4, width // 4, width // 2], -1)
            heard = [nn.functional.pad(below, (0, 0, 1, -1)), nn.functional.pad(above, (0, 0, -1, 1)), own]
        both = torch.cat([*heard, self.spread(wide).view(frames, clips, bands, -1)], -1)
        hidden, band_state = self.band(both.flatten(1, 2), band_state)
        after = torch.cat([part.reshape(clips, -1) for part in (*wide_state, *band_state)], 1)
        return by_band + hidden.view_as(by_band), after


class MaskNetwork(nn.Module):
    def __init__(self, inputs: int, size: Size) -> None:
        super().__init__()
        self.size = size
        channels, width = size.channels, size.width
        self.describe = nn.Linear(inputs, channels, bias=False)
        self.group = nn.Linear(STRIDE * channels, 2 * width, bias=False)  # a band's lower four lines, and its upper
        self.group_bias = nn.Parameter(torch.zeros(width))
        self.blocks = nn.ModuleList(Block(size, shifted=index > 0) for index in range(size.depth))
        self.ungroup = nn.Linear(width, STRIDE * channels)
        self.head = nn.Linear(channels, 3)
        self.state_size = sum(sum(block.state_sizes) for block in self.blocks)
        with torch.no_grad():
            self.head.bias[DRY] = -3

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`features` (frames, clips, lines + 2 * MARGIN, inputs) to logits (frames, clips, lines, 3).

        `state` (clips, state_size) is zeros at the start of a stream.
        """
        frames, clips = features.shape[:2]
        by_line = self.describe(features).relu_()
        lower, upper = self.group(by_line.view(frames, clips, self.size.bands + 1, -1)).chunk(2, -1)
        by_band, states = (lower[:, :, :-1] + upper[:, :, 1:] + self.group_bias).relu_(), []
        for block, before in zip(self.blocks, state.chunk(len(self.blocks), 1), strict=True):
            by_band, after = block(by_band, before)
            states.append(after)
        ungrouped = self.ungroup(by_band).view(frames, clips, self.size.lines, -1)
        logits = self.head((ungrouped + by_line[:, :, MARGIN:-MARGIN]).relu_())
        return logits, torch.cat(states, 1).clamp(-LARGEST_CELL, LARGEST_CELL)


def _kernel_layout(weights: dict[str, Tensor], size: Size) -> dict[str, Tensor]:
    """The parameters as the kernel holds them: inputs by outputs, channels before positions, the bias last."""

    def affine(name: str) -> Tensor:
        return torch.cat([weights[f"{name}.weight"].T, weights[f"{name}.bias"][None]])

    def gates(name: str) -> Tensor:
        return torch.cat(
            [weights[f"{name}.weight_ih_l0"].T, weights[f"{name}.weight_hh_l0"].T, weights[f"{name}.bias_ih_l0"][None]]
        )

    def channels_first(matrix: Tensor, axis: int, positions: int) -> Tensor:
        return matrix.unflatten(axis, (positions, -1)).transpose(axis, axis + 1).flatten(axis, axis + 1)

    taps = weights["group.weight"].view(2, size.width, STRIDE, size.channels).permute(0, 2, 3, 1).flatten(0, 1)
    own, beside = taps[MARGIN:-MARGIN], torch.cat([taps[-MARGIN:], taps[:MARGIN]])
    layout = {
        "describe": weights["describe.weight"].T,
        "group": torch.cat(
            [*(part.transpose(0, 1).flatten(0, 1) for part in (own, beside)), weights["group_bias"][None]]
        ),
        "ungroup": channels_first(affine("ungroup"), 1, STRIDE),
        "head": nn.functional.pad(affine("head"), (0, 5)),
    }
    for index, suffix in enumerate(SUFFIXES[: size.depth]):
        gather = affine(f"blocks.{index}.gather")
        layout |= {
            f"squeeze{suffix}": affine(f"blocks.{index}.squeeze"),
            f"gather{suffix}": torch.cat([channels_first(gather[:-1], 0, size.bands), gather[-1:]]),
            f"wide_gates{suffix}": gates(f"blocks.{index}.wide"),
            f"spread{suffix}": channels_first(affine(f"blocks.{index}.spread"), 1, size.bands),
            f"band_gates{suffix}": gates(f"blocks.{index}.band"),
        }
    return layout


def export(network: MaskNetwork) -> Arrays:
    weights = network.state_dict()
    for name in [name for name in weights if "bias_ih" in name]:
        weights[name] = weights[name] + weights[name.replace("bias_ih", "bias_hh")]
    return {name: np.array(value.numpy()) for name, value in _kernel_layout(weights, network.size).items()}


def restore(arrays: Arrays) -> MaskNetwork:
    """The inverse of `export`: lay out each parameter's index as the kernel would, then read the values back."""
    network = MaskNetwork(len(arrays["describe"]), size_of(arrays))
    parameters = dict(network.named_parameters())
    counts = [value.numel() for value in parameters.values()]
    indices = (torch.arange(sum(counts)) + 1).split(counts)
    places = _kernel_layout(
        {name: index.view_as(parameters[name]) for name, index in zip(parameters, indices, strict=True)}, network.size
    )
    flat = torch.zeros(sum(counts) + 1)
    for name, place in places.items():
        flat[place] = torch.from_numpy(arrays[name])
    nn.utils.vector_to_parameters(flat[1:], parameters.values())
    return network


def deepened(network: MaskNetwork, depth: int) -> MaskNetwork:
    """The same function in at least `depth` blocks. The new ones store nothing in their cells, until they learn to."""
    size = network.size._replace(depth=max(depth, network.size.depth))
    deeper = MaskNetwork(network.describe.in_features, size)
    deeper.load_state_dict(network.state_dict(), strict=False)
    for block in deeper.blocks[network.size.depth :]:
        for value in block.band.parameters():
            value.detach()[2 * size.width : 3 * size.width] = 0
    return deeper
