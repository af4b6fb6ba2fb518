"""Timing candidate models against each other, on a machine whose speed drifts."""

from collections.abc import Hashable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from convspec.backends.onnx.model import Model
from convspec.runtime.engine import Engine
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import profile_path, time_by_cause, timings
from convspec.support.arrays import Array
from convspec.support.progress import progress_bar

#: Two trials whose times are within this factor are raced before one is called faster.
_CLOSE = 1.2
#: A gain is confirmed by winning this many races, each by this factor.
_RACES, _LEAST_GAIN = 3, 1.03
#: For a gain of this factor, one race will do.
_PLAIN_GAIN = 1.5
#: A virtual machine's cores can be moved apart, and each kernel then takes up to this many seconds
#: longer. A gain that would not survive that must win more races.
_WORST_KERNEL_DELAY, _MORE_RACES = 15e-6, 14
#: The most seconds that profiling adds to a kernel. Any further difference is noise.
_MOST_PROFILING_DELAY = 10e-6


class Trial(NamedTuple):
    """A model that is loaded and timed. `by_cause` shares its `seconds` out, and `kernels` counts
    the nodes that onnxruntime runs after fusing."""

    model: Model
    engine: Engine
    outputs: dict[str, Array]
    seconds: float
    by_cause: dict[Hashable, float]
    kernels: int


class Racetrack:
    """Runs every model on the same inputs and threads."""

    def __init__(
        self, feeds: Mapping[str, Array], threads: int | None, progress: bool = False
    ) -> None:
        self.feeds = feeds
        self.threads = threads
        self.progress = progress

    def outputs(self, model: Model) -> dict[str, Array]:
        return engine_for(model, threads=self.threads)(self.feeds)

    def trial(self, model: Model, causes: Sequence[Hashable] | None = None) -> Trial:
        """`causes` says what each ONNX node counts towards. By default that is its layer's path."""
        nodes = model.proto.graph.node
        with profile_path() as path:
            engine = engine_for(model, threads=self.threads, profile=path)
            outputs = engine(self.feeds)
            profiled, kernels = time_by_cause(
                engine, self.feeds, nodes, causes or [node.doc_string for node in nodes]
            )
        (seconds,) = timings([engine], self.feeds, 0.3)
        delay = (sum(profiled.values()) - seconds) / (kernels.total() or 1)
        delay = min(max(delay, 0), _MOST_PROFILING_DELAY)
        shares = {
            cause: max(each - delay * kernels[cause], each / 4) for cause, each in profiled.items()
        }
        scale = seconds / (sum(shares.values()) or 1)
        by_cause = {cause: scale * share for cause, share in shares.items()}
        return Trial(model, engine, outputs, seconds, by_cause, kernels.total())

    def is_faster(self, challenger: Trial, champion: Trial) -> bool:
        """A quick verdict, for use during a search."""
        if not 1 / _CLOSE < challenger.seconds / champion.seconds < _CLOSE:
            return challenger.seconds < champion.seconds
        theirs, ours = timings([champion.engine, challenger.engine], self.feeds, 0.3)
        return ours < theirs

    def confirm(self, challenger: Trial, baseline: Trial) -> tuple[float, float] | None:
        """The challenger's and the baseline's median seconds, unless the gain is in doubt."""
        extra_kernels = challenger.kernels - baseline.kernels
        is_fragile = baseline.seconds - challenger.seconds < extra_kernels * _WORST_KERNEL_DELAY
        is_plain = baseline.seconds > _PLAIN_GAIN * challenger.seconds
        races = range(_MORE_RACES if is_fragile else 1 if is_plain else _RACES)
        times = []
        for _ in progress_bar(races, "checking", "race", self.progress):
            theirs, ours = timings([baseline.engine, challenger.engine], self.feeds, 0.8)
            if theirs <= _LEAST_GAIN * ours:
                return None
            times.append((ours, theirs))
        return median(ours for ours, _ in times), median(theirs for _, theirs in times)
