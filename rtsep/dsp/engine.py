"""The pipeline as one C function, which Python and the audio thread both call through its address."""

from rtsep.dsp.pipeline import Pipeline, process_block
from rtsep.runtime.handles import Handle, machine_type, state_at
from rtsep.runtime.jit import Real2, c_function, kernel
from rtsep.runtime.native import FLUSH_DENORMALS, address_of, call, float_mode, set_float_mode, shaped

PIPELINE = machine_type(Pipeline)


def _run_pipeline(state: int, source: int, target: int, count: int) -> None:
    pipeline, mode = state_at(state, PIPELINE), float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)
    block, out = shaped(source, (count, pipeline.hop_in.shape[1])), shaped(target, (count, pipeline.hop_out.shape[1]))
    process_block(pipeline, block, out)
    set_float_mode(mode)


@kernel
def run(function: int, state: int, block: Real2, out: Real2) -> None:
    call(function, (state, address_of(block), address_of(out), len(block)))


class Engine:
    """A pipeline that is ready to run. `plug_ins` owns the states that its hooks point to, so it is kept alive."""

    def __init__(self, pipeline: Pipeline, plug_ins: object) -> None:
        self.pipeline, self._plug_ins = pipeline, plug_ins
        self._handle = Handle(pipeline, PIPELINE)
        self.function: int = c_function(_run_pipeline).address
        self.state = self._handle.address

    def run(self, block: Real2, out: Real2) -> None:
        """Both are C-contiguous, of equal length and as wide as the pipeline's hops: nothing checks that here."""
        run(self.function, self.state, block, out)
