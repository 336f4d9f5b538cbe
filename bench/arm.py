"""Count the AArch64 instructions that the signal path runs, under qemu. `.ci/platforms arm` calls this.

    python bench/arm.py COMMAND THAT STARTS AN EMULATED PYTHON

qemu logs each block of code as it translates it, and again each time that it runs it. Calls into the C library, for
a few logarithms a frame, are not counted.
"""

import collections
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence

import common

SECONDS = 0.256  # one round of the slowest of the solvers
CASES = {
    "learned, 1 microphone": {"channel": 0},
    "learned, 4": {"array": "respeaker-usb-v2", "azimuth_deg": 30},
    "learned, 4, everyone": {"array": "respeaker-usb-v2"},
    "learned, 4, 8 ms": {"array": "respeaker-usb-v2", "azimuth_deg": 30, "latency_ms": 8},
    "smoothed, 4": {"array": "respeaker-usb-v2", "azimuth_deg": 30, "method": "smoothed"},
}
STACK_POINTERS = (29, 31)
_EMULATED = f"""
import os, rtsep
from rtsep.files.audio import read_audio
from rtsep.lab.demo import MIXTURE
audio, rate_hz = read_audio(MIXTURE)
processors = [rtsep.Processor(rtsep.Config(**settings), rate_hz, 4) for settings in {list(CASES.values())}]
length = round({SECONDS} * rate_hz)
for processor in processors:
    processor.process(audio[rate_hz : rate_hz + 2 * length])
    os.write(2, b"Begin\\n")
    processor.process(audio[rate_hz + 2 * length :][:length])
    os.write(2, b"End\\n")
print(processors[0].engine.function, *(each.engine.pipeline.controls.hook_function[0] for each in processors))
"""


def kind_of(word: int) -> str:
    """By the A64 encoding's top-level groups."""
    group, is_scalar = word >> 25 & 7, word >> 28 & 1
    if group == 7:
        return "scalar float" if is_scalar else "NEON"
    return "spill" if group == 6 and word >> 5 & 31 in STACK_POINTERS else "other"


def counts_in(log: Iterable[str]) -> Iterable[collections.Counter[str]]:
    blocks, runs, block = {}, collections.Counter(), None
    for line in log:
        if line.startswith("Trace"):
            runs[int(line.split("/")[1], 16)] += 1
        elif line.startswith("IN:"):
            block = None
        elif found := re.match(r"0x([0-9a-f]+):\s+([0-9a-f]{8})\s", line):
            if block is None:
                block = blocks[int(found[1], 16)] = collections.Counter()
            block[kind_of(int(found[2], 16))] += 1
        elif line == "Begin\n":
            runs.clear()
        elif line == "End\n":
            yield sum(
                (
                    collections.Counter({kind: n * times for kind, n in blocks[at].items()})
                    for at, times in runs.items()
                ),
                collections.Counter(),
            )


def main(python: Sequence[str]) -> None:
    command, steady = [*python, "-c", _EMULATED], os.environ | {"PYTHONHASHSEED": "0"}
    for _ in range(2):  # the second loads the compiled code from the cache, to where the logged run will have it
        found = subprocess.run(command, env=steady, capture_output=True, text=True, check=True).stdout
    addresses = list(map(int, found.split()))
    logging = {
        "QEMU_LOG": "in_asm,exec,nochain",
        "QEMU_DFILTER": f"{min(addresses) - 2**20:#x}..{max(addresses) + 2**20:#x}",
    }
    with subprocess.Popen(
        command, env=steady | logging, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        rows = [
            [
                name,
                round(counts.total() / SECONDS / 1e6),
                *(f"{counts[kind] / counts.total():.1%}" for kind in ("NEON", "scalar float", "spill")),
            ]
            for name, counts in zip(CASES, counts_in(run.stderr), strict=True)
        ]
    common.table(["Method", "Million instructions a second", "NEON", "Scalar float", "Spills"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
