"""A `--pipeline` model. Its network is cut out and verified as any other; its two ends are held to
what `run` does with the same image."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import onnx

from convspec.backends.onnx.model import tensor_info
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, quoted, shape_text
from convspec.runtime.comparing import TOLERANCE, difference
from convspec.runtime.metadata import PIPELINE_NODE_PREFIX
from convspec.runtime.samples import samples_of
from convspec.runtime.signature import Signature
from convspec.runtime.verify.io_mapping import IOMapping
from convspec.runtime.verify.model_file import ModelFile
from convspec.runtime.verify.samples import TestSample
from convspec.support.arrays import Array
from convspec.tasks.base import Answer, Task

#: Pillow rounds to whole levels as it goes, and ONNX does not.
_LEVELS = 2
#: A position on the edge of two cells, or of two classes, may fall either way.
_STRAY_SHARE = 0.03
_HELP = "compile it again; if it was compiled with flags such as `--fit`, give `verify` the same"


class Pipeline:
    def __init__(self, model: ModelFile, described: Signature) -> None:
        self.model, self.described = model, described
        nodes = model.proto.graph.node
        self._ends = [node for node in nodes if node.name.startswith(PIPELINE_NODE_PREFIX)]
        self._inner = [node for node in nodes if not node.name.startswith(PIPELINE_NODE_PREFIX)]
        self._fed, self._raw = _passed(self._ends, self._inner), _passed(self._inner, self._ends)
        if len(self._fed) != 1 or len(self._raw) != len(model.outputs):
            raise error("bad-model", "the model says that it is a pipeline, but has been rewritten")
        self._exposed = model.with_outputs(self._fed)

    @cached_property
    def network(self) -> ModelFile:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.proto)
        graph, known = proto.graph, {name for node in self._inner for name in node.output}
        kept = [each for each in self.model.proto.graph.value_info if each.name in known]
        del graph.node[:], graph.input[:], graph.output[:], graph.value_info[:]
        graph.node.extend(self._inner)
        graph.value_info.extend(kept)
        graph.input.append(tensor_info(self._fed[0], [1, "channels", "height", "width"]))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._raw)
        model = self.model
        return ModelFile(proto.SerializeToString(), model.name, model.data_folder, model.provider)

    def answers_of(self, mapping: IOMapping) -> IOMapping:
        """The network's mapping, carried on to the answers."""
        answers = dict(zip(self._raw, self.model.outputs, strict=True))
        return IOMapping({}, {ours: answers[theirs] for ours, theirs in mapping.outputs.items()})

    def check_ends(self, spec: Signature, mapping: IOMapping, images: Iterable[TestSample]) -> str:
        """On images of several shapes, and then on these. Returns what there is to say."""
        spec, tried = spec.untiled(), 0
        for image in chain(_textures(spec), images):
            self._check_image(spec, mapping, image)
            tried += 1
        return f"ok: its preprocessing and answers are those of `run`, on {count(tried, 'image')}"

    def _check_image(self, spec: Signature, mapping: IOMapping, image: TestSample) -> None:
        def refuse(what: str, note: str) -> SpecError:
            return error("verify-failed", f"{image.where}, {what}", _HELP, notes=[note])

        pixels = image.inputs["image"][0]
        (sample,) = samples_of((pixels,), spec)
        (canvas,) = sample.canvases.values()
        fed = self._exposed({"image": pixels})[self._fed[0]]
        # With the runtime's fusions on, as shipped: without them an int8 network rounds otherwise.
        raw = self.network.engine({self._fed[0]: fed})
        shipped = self.model.engine({"image": pixels})
        level = 1 / 255 if spec.first_input.range == 1 else 1
        if note := _unlike(fed[0], canvas.read(), _LEVELS * level):
            raise refuse("the model prepares the image otherwise than the spec", note)
        for ours, theirs in self.answers_of(mapping).outputs.items():
            expected = spec.outputs[ours].answer(raw[mapping.outputs[ours]][0], sample.fitting)
            if note := _wrong_answer(shipped[theirs], self.described.outputs[theirs], expected):
                raise refuse(f"the model's {quoted(theirs)} is not the spec's answer", note)


def _passed(writers: list[onnx.NodeProto], readers: list[onnx.NodeProto]) -> list[str]:
    written = {name for node in writers for name in node.output}
    return list(dict.fromkeys(name for node in readers for name in node.input if name in written))


def _textures(spec: Signature) -> Iterator[TestSample]:
    """Coarse noise, larger and smaller than the input, on which every way of resizing differs."""
    generator, port = np.random.default_rng(0), spec.first_input
    height, width = spec.at_declared_size(port.spatial)
    is_padded = spec.fit_of(port) == "pad"
    for down, across in ((0.5, 0.8), (1, 1)) if is_padded else ((0.6, 0.8), (2.1, 1.3), (1, 1)):
        shape = int(height * down) + 1, int(width * across) + 2
        coarse = generator.integers(48, 208, (shape[0] // 3 + 1, shape[1] // 3 + 1, 3), np.uint8)
        pixels = np.ascontiguousarray(coarse.repeat(3, 0).repeat(3, 1)[: shape[0], : shape[1]])
        yield TestSample({"image": pixels[None]}, f"on an image of {shape_text(shape)}")


def _unlike(actual: Array, expected: Array, limit: float) -> str | None:
    if actual.shape != expected.shape:
        return f"it is {shape_text(actual.shape)}, and the spec's is {shape_text(expected.shape)}"
    gaps = np.abs(actual.astype(np.float32) - expected)
    if (share := np.mean(~(gaps <= limit))) > _STRAY_SHARE:
        return f"{share:.0%} of its values differ, by up to {gaps.max():.2g}"
    return None


def _wrong_answer(actual: Array, stored: Task[Any], expected: Answer) -> str | None:
    if stored.kind == "boxes":
        share = expected.agreement(stored.answer(actual))
        return f"{share:.0%} of the boxes pair off" if share < 1 - _STRAY_SHARE else None
    if stored.is_map:
        return _unlike(actual, expected.array, _LEVELS if stored.kind == "image" else 0)
    gap = difference(actual, expected.array)
    return f"it differs by {gap:.1e} of its largest value" if gap > 10 * TOLERANCE else None
