"""Write small random networks and what PyTorch makes of seeded inputs, so that tests need no PyTorch."""

from pathlib import Path

import numpy as np
import torch

from rtsep.methods.learned.network import Size
from rtsep.training.network import MARGIN, MaskNetwork, export, restore

LINE_WIDTHS = {256: [1] * 256, 128: [1] * 64 + [2] * 32 + [4] * 32}  # in bins
DEPTHS = {256: 1, 128: 2}

if __name__ == "__main__":
    for lines, widths in LINE_WIDTHS.items():
        torch.manual_seed(0)
        size = Size(lines, channels=8, width=16, context=8, wide=64, depth=DEPTHS[lines])
        network = MaskNetwork(5, size).requires_grad_(False)
        for name, value in network.named_parameters():
            value.copy_((value * 3 * 16).round() / 16 * ("bias_hh" not in name))  # coarse values compress well
        arrays = export(network)
        by_bin = torch.tensor(np.random.default_rng(0).normal(size=(30, 1, 256, 5))).float()
        features = torch.stack([line.mean(2) for line in by_bin.split(widths, 2)], 2)
        state = torch.zeros(1, network.state_size)
        padded = torch.nn.functional.pad(features, (0, 0, MARGIN, MARGIN))
        outputs = network(padded, state)[0][-1, 0].sigmoid()
        assert torch.allclose(restore(arrays)(padded, state)[0][-1, 0].sigmoid(), outputs, atol=1e-5)
        path = Path(__file__).with_name(f"pytorch_network_{lines}.npz")
        np.savez_compressed(path, outputs=np.repeat(outputs.numpy(), widths, 0), **arrays)
