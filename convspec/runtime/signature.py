"""What a model takes and gives, and how files and answers relate to that."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from convspec.analysis import memory, sizes
from convspec.analysis.last_activation import last_activation
from convspec.analysis.tiling import Tiling, spacing_of, tiling_of
from convspec.arithmetic.sizeset import SizeSet
from convspec.data.port import Port, usual_white
from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, listing, shape_text
from convspec.graph import Graph, Node, ops
from convspec.language.fields import optional_count
from convspec.language.media import Fit, ImageOptions
from convspec.language.stated import Stated
from convspec.support.arrays import Array
from convspec.tasks.base import Output, Task
from convspec.tasks.choosing import Meaning, labelled_by, misfit, tasks_for


class Signature(NamedTuple):
    """`declared` holds the size at which each dynamic axis was written. A `pipeline` model takes
    one image with no batch axis, and gives answers."""

    inputs: dict[str, Port]
    outputs: dict[str, Task[Any]]
    batch: int | None = None
    sizes: Mapping[str, SizeSet] = {}
    declared: Mapping[str, int] = {}
    bytes_per_input_value: float = 0
    tiling: Tiling = Tiling(obstacle="the model does not say what each output depends on")
    pipeline: bool = False
    #: What a reader of the answers should know.
    note: str | None = None

    @classmethod
    def of_graph(cls, graph: Graph, batch: int | None = None) -> "Signature":
        """With no tasks or labels: `stating` adds those."""
        dynamic = [axis for axis in graph.axes if axis.dynamic]
        conditions = sizes.conditions_of(graph.nodes) if dynamic else []
        outputs = {
            name: Output(
                tuple(None if size.dynamic else size.value for size in node.dims),
                last_activation(node),
                spacing_of(graph, node),
            )
            for name, node in graph.outputs.items()
        }
        inputs = {name: _port(graph, node) for name, node in graph.inputs.items()}
        signature = cls(
            inputs,
            {},
            optional_count(batch, "batch"),
            {axis.name: sizes.solve(conditions, axis) for axis in dynamic},
            {axis.name: axis.size for axis in dynamic},
            memory.peak_activation_bytes(graph) / sum(node.size for node in graph.inputs.values()),
            tiling_of(graph),
        )
        return signature._replace(outputs=tasks_for(outputs, Meaning(), signature.rank))

    @property
    def first_input(self) -> Port:
        return next(iter(self.inputs.values()))

    @property
    def main_input(self) -> Port:
        """The first of those with the most spatial axes, which the outputs' maps are read by."""
        return max(self.inputs.values(), key=lambda port: len(port.spatial))

    @property
    def rank(self) -> int:
        """The main input's, with its channels."""
        return len(self.main_input.spatial) + 1

    @property
    def labels(self) -> tuple[str, ...]:
        """Those of the first output that has any."""
        return next((task.labels for task in self.outputs.values() if task.labels), ())

    @property
    def meaning(self) -> Meaning:
        """All that is stated of the outputs."""
        tasks = self.outputs.items()
        return Meaning(
            {name: task.options for name, task in tasks if task.basis == "stated"},
            own_labels={name: task.labels for name, task in tasks if task.labels},
        )

    def at_declared_size(self, axes: Iterable[int | str]) -> list[int]:
        """With 0 for a dynamic axis that has none, as in another tool's model."""
        return [self.declared.get(axis, 0) if isinstance(axis, str) else axis for axis in axes]

    def memory_for(self, values: int) -> float:
        """The bytes that a run on this many input values may take."""
        return 2 * max(self.bytes_per_input_value, 4) * values

    def stating(self, stated: Stated) -> "Signature":
        """With a caller's statements over the model's own."""
        if self.pipeline and stated != Stated():
            message = "a `--pipeline` model has its preprocessing and its task built in"
            raise error("conflicting-options", message, "state them when you compile it")
        ranks = {len(port.shape) for port in self.inputs.values()}
        inputs = {
            name: _restated(port, stated.for_input(len(port.shape), ranks))
            for name, port in self.inputs.items()
        }
        tasks, known = stated.tasks_of(self.outputs), self.meaning
        # A new task keeps the labels only if it has a use for them.
        kept = {name: each for name, each in known.own_labels.items() if name not in tasks}
        meaning = Meaning({**known.tasks, **tasks}, own_labels=kept)
        signature = self._replace(inputs=inputs).meaning_by(meaning)
        for name in known.own_labels.keys() & tasks.keys():
            one = {name: signature.outputs[name]}
            relabelled = labelled_by(known.own_labels[name], one, self.rank)
            signature = signature._replace(outputs=signature.outputs | relabelled)
        return signature

    def meaning_by(self, meaning: Meaning) -> "Signature":
        outputs = {name: task.output for name, task in self.outputs.items()}
        return self._replace(outputs=tasks_for(outputs, meaning, self.rank))

    def fits_labels(self, labels: tuple[str, ...]) -> bool:
        return bool(labelled_by(labels, self.outputs, self.rank))

    def labelled(self, labels: tuple[str, ...], origin: str) -> "Signature":
        """With these names on the outputs that they fit, of those that have none."""
        if not self.fits_labels(labels):
            raise misfit(origin, labels, [task.output for task in self.outputs.values()])
        signature = self.meaning_by(self.meaning._replace(labels=labels))
        if labels in (task.labels for task in signature.outputs.values()):
            return signature
        names = labelled_by(labels, self.outputs, self.rank)
        note = (
            f"the labels fit {choices(names, 'and')}, so they name none: state which has classes, "
            f"as in `--task {next(iter(names))}=classes`"
        )
        return signature._replace(note=note)

    def fit_of(self, port: Port) -> Fit:
        """The stated fit, or else the one that loses nothing that the answer needs."""
        options = port.audio if len(port.shape) == 2 else port.image
        if options and options.fit:
            return options.fit
        if all(isinstance(axis, str) for axis in port.spatial):
            return "pad"
        tasks = self.outputs.values()
        if any(task.kind == "boxes" for task in tasks) and len(port.spatial) == 2:
            return "letterbox"
        if not any(task.is_map or _is_spatial(task.output, port) for task in tasks):
            return "crop"
        if len(port.spatial) == 2:
            return "stretch"
        return "pad" if self.tiling.obstacle else "tile"

    def untiled(self) -> "Signature":
        """As a pipeline feeds it. That runs an image whole, so it pads what `run` would tile."""
        is_tiled = self.fit_of(self.first_input) == "tile"
        return self.stating(Stated(image={"fit": "pad"})) if is_tiled else self

    def compare(
        self, expected: Mapping[str, Array], actual: Mapping[str, Array]
    ) -> tuple[float, float]:
        """The largest distance and the lowest agreement, each from 0 to 1, between two models'
        outputs for one sample, which have no batch axis."""
        distances, agreements = [], []
        for name, task in self.outputs.items():
            ours, theirs = (task.output.channels_first(each[name]) for each in (expected, actual))
            distances.append(task.distance(ours, theirs))
            one, other = task.answer(ours), task.answer(theirs)
            agreements.append(
                one.agreement(other) if type(one) is type(other) else 1 - distances[-1]
            )
        return max(distances), min(agreements)


def _is_spatial(output: Output, port: Port) -> bool:
    return len(output.shape) == len(port.shape) and 1 not in output.shape[1:]


def _port(graph: Graph, node: Node) -> Port:
    shape = tuple(size.formulas[0].axis.name if size.dynamic else size.value for size in node.dims)
    if node.dtype == "int64":
        return Port(shape, "int64", graph.vocabulary(node))
    written = node.scope.options.get("image") or ImageOptions.model_construct()
    image = written if len(shape) == 3 and written != "unknown" else None
    port = Port(shape, image=image, audio=node.scope.options.get("audio"))
    for each in node.scope.nodes:
        if isinstance(each.op, ops.Normalize):
            return port._replace(mean=each.op.mean, std=each.op.std, normalises=True)
    return port


def _restated(port: Port, stated: Stated) -> Port:
    if port.vocabulary:
        return port
    if len(port.shape) == 3:
        port = port._replace(image=stated.image_over(port.image))
    if len(port.shape) == 2:
        port = port._replace(audio=stated.audio_over(port.audio))
    for key, values in stated.normalisation.items():
        own = getattr(port, key)
        if port.normalises and own != values:
            message = f"the model applies its own {key}" + (f", {listing(own)}" if own else "")
            help = f"leave `--{key}` out; to change it, compile the spec with that flag"
            raise error("conflicting-options", message, help)
        if len(values) not in (1, port.channels):
            message = f"the {key} has {len(values)} values, for {shape_text(port.shape)}"
            raise error("bad-value", message, "give one value, or one for each channel")
    if stated.normalisation and not port.dtype.startswith("float"):
        message = f"the model takes {port.dtype}, to which no mean or std can be applied"
        raise error("conflicting-options", message, "leave `--mean` and `--std` out")
    _need_one_range(port, stated)
    return port._replace(mean=stated.mean or port.mean, std=stated.std or port.std)


def _need_one_range(port: Port, stated: Stated) -> None:
    """What is stated of the pixels' scale must suit what the model shows of it."""
    if not port.image or port.image.range not in (1, 255):
        return
    if port.image.range == 1 and not port.dtype.startswith("float"):
        message = f"the model takes {port.dtype}, which has nothing between 0 and 1"
        raise error("conflicting-options", message, "give `--range 255`")
    if stated.mean and any(stated.mean) and not port.normalises and "range" not in stated.image:
        white = usual_white(stated.mean)
        if white != port.image.range:
            message = f"the model takes 0 to {port.image.range}, and this mean is for 0 to {white}"
            help = "leave `--mean` and `--std` out, or say with `--range` what they are applied to"
            raise error("conflicting-options", message, help)
