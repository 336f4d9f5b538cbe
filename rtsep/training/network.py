"""The PyTorch twin of methods/learned/network.py. Time is the first axis and channels the last."""

import numpy as np
import torch
from torch import Tensor, nn

from rtsep.methods.learned.network import DRY, STRIDE, Size, size_of
from rtsep.methods.models import Arrays

MARGIN = STRIDE // 2  # lines of zeros on either side of the features

State = tuple[Tensor, Tensor, Tensor, Tensor]  # hidden and cell of the wide LSTM, then of the bands' LSTM


class MaskNetwork(nn.Module):
    def __init__(self, inputs: int, size: Size) -> None:
        super().__init__()
        self.size = size
        _, channels, width, context, wide = size
        self.describe = nn.Linear(inputs, channels, bias=False)
        self.group = nn.Linear(STRIDE * channels, 2 * width, bias=False)  # a band's lower four lines, and its upper
        self.group_bias = nn.Parameter(torch.zeros(width))
        self.squeeze = nn.Linear(width, context)
        self.gather = nn.Linear(size.bands * context, wide)
        self.wide = nn.LSTM(wide, wide)
        self.spread = nn.Linear(wide, size.bands * context)
        self.band = nn.LSTM(width + context, width)
        self.ungroup = nn.Linear(width, STRIDE * channels)
        self.head = nn.Linear(channels, 3)
        with torch.no_grad():
            self.head.bias[DRY] = -3
            for lstm in (self.wide, self.band):
                lstm.bias_ih_l0[lstm.hidden_size : 2 * lstm.hidden_size] += 1

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        """`features` (frames, clips, lines + 2 * MARGIN, inputs) to logits (frames, clips, lines, 3)."""
        frames, clips = features.shape[:2]
        bands = self.size.bands
        by_line = self.describe(features).relu_()
        lower, upper = self.group(by_line.view(frames, clips, bands + 1, -1)).chunk(2, -1)
        by_band = (lower[:, :, :-1] + upper[:, :, 1:] + self.group_bias).relu_()
        wide, wide_state = self.wide(self.gather(self.squeeze(by_band).relu().flatten(2)), state[:2])
        both = torch.cat([by_band, self.spread(wide).view(frames, clips, bands, -1)], -1)
        hidden, band_state = self.band(both.flatten(1, 2), state[2:])
        ungrouped = self.ungroup(by_band + hidden.view_as(by_band)).view(frames, clips, self.size.lines, -1)
        return self.head((ungrouped + by_line[:, :, MARGIN:-MARGIN]).relu_()), (*wide_state, *band_state)


def _kernel_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The parameters as the kernel holds them: inputs by outputs, channels before positions, the bias last."""
    channels, width = len(weights["describe.weight"]), len(weights["group_bias"])
    bands = len(weights["spread.bias"]) // len(weights["squeeze.bias"])

    def affine(name: str) -> Tensor:
        return torch.cat([weights[f"{name}.weight"].T, weights[f"{name}.bias"][None]])

    def gates(name: str) -> Tensor:
        return torch.cat(
            [weights[f"{name}.weight_ih_l0"].T, weights[f"{name}.weight_hh_l0"].T, weights[f"{name}.bias_ih_l0"][None]]
        )

    def channels_first(matrix: Tensor, axis: int, positions: int) -> Tensor:
        return matrix.unflatten(axis, (positions, -1)).transpose(axis, axis + 1).flatten(axis, axis + 1)

    taps = weights["group.weight"].view(2, width, STRIDE, channels).permute(0, 2, 3, 1).flatten(0, 1)
    own, beside = taps[MARGIN:-MARGIN], torch.cat([taps[-MARGIN:], taps[:MARGIN]])
    gather = affine("gather")
    return {
        "describe": weights["describe.weight"].T,
        "group": torch.cat(
            [*(part.transpose(0, 1).flatten(0, 1) for part in (own, beside)), weights["group_bias"][None]]
        ),
        "squeeze": affine("squeeze"),
        "gather": torch.cat([channels_first(gather[:-1], 0, bands), gather[-1:]]),
        "wide_gates": gates("wide"),
        "spread": channels_first(affine("spread"), 1, bands),
        "band_gates": gates("band"),
        "ungroup": channels_first(affine("ungroup"), 1, STRIDE),
        "head": nn.functional.pad(affine("head"), (0, 5)),
    }


def export(network: MaskNetwork) -> Arrays:
    weights = {name: value.float() for name, value in network.state_dict().items()}
    for lstm in ("wide", "band"):
        weights[f"{lstm}.bias_ih_l0"] = weights[f"{lstm}.bias_ih_l0"] + weights[f"{lstm}.bias_hh_l0"]
    return {name: np.array(value.numpy()) for name, value in _kernel_layout(weights).items()}


def restore(arrays: Arrays) -> MaskNetwork:
    """The inverse of `export`: lay out each parameter's index as the kernel would, then read the values back."""
    network = MaskNetwork(len(arrays["describe"]), size_of(arrays))
    parameters = dict(network.named_parameters())
    counts = [value.numel() for value in parameters.values()]
    indices = (torch.arange(sum(counts)) + 1).split(counts)
    places = _kernel_layout(
        {name: index.view_as(parameters[name]) for name, index in zip(parameters, indices, strict=True)}
    )
    flat = torch.zeros(sum(counts) + 1)
    for name, place in places.items():
        flat[place] = torch.from_numpy(arrays[name])
    nn.utils.vector_to_parameters(flat[1:], parameters.values())
    return network
