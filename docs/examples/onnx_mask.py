"""A mask from an ONNX model: rtsep process IN OUT --method onnx_mask:make_onnx_mask

It needs `pip install onnxruntime onnx`. Put your own mask.onnx in the current folder, or write a small stand-in with
`python onnx_mask.py`. The model takes one frame's log power and its own last state, and gives a mask and a new state.
"""

import numpy as np
import onnxruntime

import rtsep

MODEL = "mask.onnx"

# The stand-in: its state is a noise floor that falls quickly and rises slowly, and it keeps what stands above that.
STAND_IN = """
<ir_version: 10, opset_import: ["": 20]>
mask (float[bins] log_power, float[bins] state) => (float[bins] mask, float[bins] next_state)
<float fall = {0.1}, float rise = {0.05}, float margin = {2.0}>
{
    excess = Sub(log_power, state)
    falling = Mul(excess, fall)
    step = Min(falling, rise)
    next_state = Add(state, step)
    score = Sub(excess, margin)
    mask = Sigmoid(score)
}
"""


class OnnxMask:
    def __init__(self, setup: rtsep.Setup) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # one frame is too little work to share
        self.session = onnxruntime.InferenceSession(MODEL, options)
        self.state = np.zeros(setup.bins, np.float32)

    def estimate(self, frame: rtsep.MethodFrame) -> None:
        inputs = {"log_power": np.log(frame.power), "state": self.state}
        frame.gain[:], self.state = self.session.run(["mask", "next_state"], inputs)


def make_onnx_mask(setup: rtsep.Setup) -> OnnxMask:
    return OnnxMask(setup)


if __name__ == "__main__":
    import onnx.parser

    with open(MODEL, "xb") as file:  # noqa: PTH123 - "x" never replaces a model of yours
        onnx.save(onnx.parser.parse_model(STAND_IN), file)
