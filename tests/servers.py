"""Private JACK, PulseAudio and PipeWire servers, and a JACK client that stands in for a microphone array and headphones."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def wait_for(condition, seconds=30, what="a condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


class Jack:
    """With `synchronous`, the server waits for its clients, so a busy machine loses no sample."""

    NAME = "rtsep-tests"  # killed servers keep a slot by name, and JACK has only eight

    def __init__(self, rate_hz=16_000, period=32, synchronous=True):
        need("jackd")
        self.options = ["-r", "-S"] if synchronous else ["-R", "-P", "70"]
        self.driver = ["-d", "dummy", "-r", str(rate_hz), "-p", str(period), "-C", "0", "-P", "0"]
        os.environ.update(JACK_DEFAULT_SERVER=self.NAME, JACK_NO_START_SERVER="1", JACK_NO_AUDIO_RESERVATION="1")

    def start(self):
        command = ["jackd", "-n", self.NAME, "-t", "2000", "--port-max", "128", *self.options, *self.driver]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: b"not" not in subprocess.run(["jack_wait", "-c"], capture_output=True).stdout, what="jackd")
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        with contextlib.suppress(subprocess.TimeoutExpired):  # jackd lingers over a client that was killed
            self.process.wait(3)
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Rig:
    """Plays `audio` in a loop and records the two ears. With `loop_delay`, it returns the first ear instead."""

    def __init__(self, audio, name="rig", loop_delay=None, seconds=60):
        import jack

        self.client = jack.Client(name, no_start_server=True, servername=Jack.NAME)
        mics = [self.client.outports.register(f"mic_{m}") for m in range(audio.shape[1])]
        ears = [self.client.inports.register(f"ear_{ear}") for ear in range(2)]
        self.heard, self.done = np.zeros((seconds * self.client.samplerate, 2), np.float32), 0

        @self.client.set_process_callback
        def _(frames):
            at = np.arange(self.done, self.done + frames)
            for index, ear in enumerate(ears):
                self.heard[at % len(self.heard), index] = ear.get_array()
            for index, mic in enumerate(mics):
                looped = loop_delay is not None
                mic.get_array()[:] = (
                    self.heard[(at - loop_delay) % len(self.heard), 0] if looped else audio[at % len(audio), index]
                )
            self.done += frames

    @staticmethod
    @contextlib.contextmanager
    def apart(path):
        """A rig in a process of its own, playing a file."""
        with subprocess.Popen(
            [sys.executable, __file__, path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            try:
                process.stdout.readline()
                yield process
            finally:
                process.kill()

    def __enter__(self):
        self.client.activate()
        return self

    def __exit__(self, *_):
        self.client.deactivate()
        self.client.close()


class Pulse:
    """A server on a socket in `folder`, with a four-channel null sink whose monitor is the ALSA device `vmic`."""

    def __init__(self, folder):
        need("pulseaudio")
        self.folder = folder
        (folder / ".asoundrc").write_text(
            "pcm.vmic { type pulse device mic.monitor }\npcm.vspk { type pulse device spk }\n"
        )
        self.env = self.environment(folder) | {"PULSE_SERVER": f"unix:{folder}/s"}

    @staticmethod
    def environment(folder):
        cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        return os.environ | {"XDG_RUNTIME_DIR": str(folder), "HOME": str(folder), "XDG_CACHE_HOME": cache}

    def start(self):
        format = "rate=16000 format=float32le norewinds=1"
        modules = [
            f"module-null-sink sink_name=mic channels=4 channel_map=front-left,front-right,rear-left,rear-right {format}",
            f"module-null-sink sink_name=spk {format}",
            f"module-native-protocol-unix socket={self.folder}/s",
        ]
        command = [
            "pulseaudio",
            "-n",
            "--daemonize=no",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            *(f"--load={module}" for module in modules),
        ]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: "spk" in self.pactl("list", "short", "sinks"), what="pulseaudio")
        return self

    def pactl(self, *arguments):
        return subprocess.run(["pactl", *arguments], env=self.env, capture_output=True, text=True).stdout

    stop = Jack.stop
    __enter__ = start
    __exit__ = Jack.__exit__


class PipeWire:
    """A desktop's servers, private to `folder`. ALSA's `default`, `pipewire` and `pulse` lead to them."""

    def __init__(self, folder):
        for program in ("pipewire", "wireplumber", "pipewire-pulse", "dbus-daemon", "pactl"):
            need(program)
        # Debian's plug-in cannot be installed beside PulseAudio, so .ci/run unpacks it into the environment.
        roots = (Path(sys.prefix, "pipewire-alsa"), Path("/"))
        plug_ins = [path for root in roots for path in root.glob("usr/lib/*/alsa-lib/libasound_module_pcm_pipewire.so")]
        if not plug_ins:
            pytest.skip("pipewire-alsa is not installed")
        devices = "".join(f"pcm.!{name} {{ type pipewire }}\n" for name in ("pipewire", "default"))
        (folder / ".asoundrc").write_text(f'pcm_type.pipewire {{ lib "{plug_ins[0]}" }}\n{devices}')
        self.folder, self.processes = folder, []
        self.env = Pulse.environment(folder) | {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/bus"}

    def __enter__(self):
        for command, socket in [
            (f"dbus-daemon --session --nofork --address=unix:path={self.folder}/bus", "bus"),
            ("pipewire", "pipewire-0"),
            ("wireplumber", ""),
            ("pipewire-pulse", "pulse/native"),
        ]:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self.processes.append(subprocess.Popen(command.split(), env=self.env, **quiet))
            wait_for((self.folder / socket).exists, what=command)
        self.pactl("load-module", "module-null-sink", "sink_name=spk")
        wait_for(lambda: "spk" in self.pactl("get-default-sink"), what="wireplumber")
        return self

    def add_array(self, positions):
        """A source `array`, which becomes the system's microphone. It hears what is played to the sink `mic`."""
        format = f"channels={len(positions.split(','))}", f"channel_map={positions}", "rate=16000"
        self.pactl("load-module", "module-null-sink", "sink_name=mic", *format)
        self.pactl("load-module", "module-null-sink", "media.class=Audio/Source/Virtual", "sink_name=array", *format)

        def ports(flag, prefix):
            listed = subprocess.run(["pw-link", flag], env=self.env, capture_output=True, text=True).stdout.split()
            return [port for port in listed if port.startswith(prefix)]

        wait_for(lambda: len(ports("-o", "mic:")) == len(ports("-i", "array:")) > positions.count(","), what="ports")
        for port in ports("-o", "mic:"):
            subprocess.run(["pw-link", port, port.replace("mic:monitor", "array:input")], env=self.env, check=True)
        self.pactl("set-default-source", "array")
        self.pactl("set-default-sink", "spk")

    pactl = Pulse.pactl

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()


class App:
    """rtsep in its own process, with its messages in a file."""

    def __init__(self, folder, *arguments, env=None):
        self.log = folder / f"stderr-{time.monotonic_ns()}.txt"
        with self.log.open("w") as errors:
            command = [sys.executable, "-m", "rtsep", *map(str, arguments)]
            self.process = subprocess.Popen(
                command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
            )

    def says(self, text, seconds=90, times=1):
        def said():
            ended = self.process.poll() is not None
            found = self.log.read_text().count(text) >= times
            assert found or not ended, self.log.read_text()
            return found

        return wait_for(said, seconds, repr(text))

    def finish(self, status=0):
        output = self.process.communicate(timeout=120)[0]
        assert self.process.returncode == status, self.log.read_text()
        assert "Traceback" not in self.log.read_text()
        return output

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


if __name__ == "__main__":
    with Rig(soundfile.read(sys.argv[1], dtype="float32")[0]):
        print("ready", flush=True)
        time.sleep(300)
