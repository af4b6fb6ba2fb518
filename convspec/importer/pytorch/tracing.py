"""A module as an ONNX model, with nothing folded, and the checks that only the module allows."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, count, listing, shape_text
from convspec.graph import Graph
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft_layer import FIX_THE_SIZE
from convspec.importer.model import OnnxModel
from convspec.importer.module_paths import ModulePath
from convspec.importer.probing import Axes, Survey, written_axes
from convspec.importer.pytorch.keeping import keeping, restore_dropout
from convspec.importer.reading import read_onnx
from convspec.runtime.comparing import TOLERANCE, difference
from convspec.support.capacity import need_memory

_OPSET = 20


class Inputs(NamedTuple):
    """The arguments of `forward`, in order: their axes after the batch, and their types."""

    axes: dict[str, Axes]
    dtypes: dict[str, torch.dtype]

    @classmethod
    def of(cls, given: Any) -> "Inputs":
        if given is None:
            help = "give its shape with no batch axis, as in `input=[3, 224, 224]`"
            raise error("missing-option", "a module does not say what input it takes", help)
        inputs = cls({}, {})
        for name, each in (given if isinstance(given, Mapping) else {"input": given}).items():
            is_batch = isinstance(each, torch.Tensor | np.ndarray)
            is_tokens = is_batch and not torch.as_tensor(each).is_floating_point()
            inputs.axes[name] = written_axes([*each.shape[1:]] if is_batch else each)
            inputs.dtypes[name] = torch.int64 if is_tokens else torch.float32
        return inputs

    @property
    def shapes(self) -> dict[str, list[str]]:
        return {name: [*map(str, axes)] for name, axes in self.axes.items()}

    def batch(self, shapes: Mapping[str, ArrayShape], samples: int) -> tuple[torch.Tensor, ...]:
        """Random values, or the first token."""
        need_memory(64 * samples * sum(int(np.prod(x)) for x in shapes.values()), "tracing")
        generator = torch.Generator().manual_seed(0)
        return tuple(
            torch.randn(samples, *shape, generator=generator)
            if self.dtypes[name].is_floating_point
            else torch.zeros(samples, *shape, dtype=self.dtypes[name])
            for name, shape in shapes.items()
        )


class Trace(NamedTuple):
    module: torch.nn.Module
    inputs: Inputs
    model: OnnxModel

    @property
    def classes(self) -> dict[ModulePath, str]:
        modules = self.module.named_modules()
        return {tuple(name.split(".")): type(each).__name__ for name, each in modules}

    def check(self, survey: Survey, graph: Graph) -> list[str]:
        """A trace records one run, so it misses a branch on the size or on the values."""
        engine = self.model.engine([])
        for probe in survey.probes:
            shapes = {
                name: probe.shapes[name][1:] if name in survey.inputs else _sizes(axes)
                for name, axes in self.inputs.axes.items()
            }
            batch = self.inputs.batch(shapes, 2)
            is_other_size = probe is not survey.probes[0]
            try:
                expected = _run(self.module, batch)
            except SpecError:
                if is_other_size:
                    continue  # A trace leaves out the module's own checks of the size.
                raise
            feeds = {name: x[1:].numpy() for name, x in zip(shapes, batch, strict=True)}
            actual = engine({name: feeds[name] for name in survey.inputs})
            for name, tensor in zip(self.model.outputs, expected.values(), strict=True):
                if not _is_close(actual[name], tensor[1:].float().numpy()):
                    where = listing(map(shape_text, shapes.values()))
                    message = f"the module does not do at {where} what it did when it was traced"
                    help = "it may branch on values, or mix the samples of a batch"
                    raise error("verify-failed", message, FIX_THE_SIZE if is_other_size else help)
        return self._training_notes(graph)

    def _training_notes(self, graph: Graph) -> list[str]:
        model = self.model
        computed = [x for x in model.operators if not model.reparametrised.isdisjoint(x.inputs)]
        if computed:
            modules = dict.fromkeys(".".join(each.path) for each in computed)
            return [
                f"the module computes the weights of {choices(modules, 'and', 3)} from other "
                f"parameters. The spec holds the results, so it will not fine-tune in the same way"
            ]
        read = {model.parameters.get(name) for name in model.readers}
        named = self.module.named_parameters()
        learned = sum(each.numel() for name, each in named if name in read and each.requires_grad)
        if learned == graph.params:
            return []
        return [
            f"the module learns {count(learned, 'parameter')} that its outputs depend on, and the "
            f"spec {graph.params:,}"
        ]


def need_module(module: Any) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        message = "a TorchScript module has lost the Python that this reads"
        raise error("bad-model", message, "export it with `torch.onnx.export`, and import that")
    if not isinstance(module, torch.nn.Module):
        message = f"expected a `torch.nn.Module` or `hf://timm/NAME`, not {type(module).__name__}"
        raise error("bad-model", message, "build the module, and load any checkpoint into it first")


@contextmanager
def traced(module: Any, inputs: Inputs, folder: Path) -> Iterator[Trace]:
    """The module is in evaluation mode meanwhile, and is left as it was."""
    module = getattr(module, "_orig_mod", module)  # The module inside `torch.compile`'s wrapper.
    if any(not each.is_cpu or each.dtype != torch.float32 for each in module.parameters()):
        module = copy.deepcopy(module).to("cpu", torch.float32)
    modes = {each: each.training for each in module.modules()}
    try:
        yield Trace(module, inputs, _export(module.eval(), inputs, folder))
    finally:
        for each, mode in modes.items():
            each.training = mode


def _export(module: torch.nn.Module, inputs: Inputs, folder: Path) -> OnnxModel:
    example = inputs.batch({name: _sizes(axes) for name, axes in inputs.axes.items()}, 1)
    outputs, path = [*_run(module, example)], folder / "module.onnx"
    dynamic = {
        name: {index: axis.name for index, axis in enumerate(axes, 1) if axis.name}
        for name, axes in inputs.axes.items()
    }
    flattened = module.register_forward_hook(lambda _, __, result: (*_tensors(result).values(),))
    try:
        with warnings.catch_warnings(action="ignore"), flattened, keeping(module), torch.no_grad():
            # The newer exporter takes ten times as long, and needs another package.
            torch.onnx.export(
                module,
                example,
                path,
                dynamo=False,
                opset_version=_OPSET,
                input_names=[*inputs.axes],
                output_names=outputs,
                dynamic_axes=dynamic,
                # Folding merges each batch norm away, and without the last, equal weights are one.
                do_constant_folding=False,
                keep_initializers_as_inputs=True,
            )
    except Exception as problem:  # The module's own code may raise anything.
        help = FIX_THE_SIZE if any(dynamic.values()) else None
        message = "PyTorch cannot trace the module to ONNX"
        raise error("unsupported-operator", message, help, notes=[_reason(problem)]) from None
    proto = read_onnx(path)
    restore_dropout(proto)
    parameters = [name for name, _ in module.named_parameters(remove_duplicate=False)]
    return OnnxModel(proto, "the module", folder, parameters=parameters)


def _run(module: torch.nn.Module, batch: tuple[torch.Tensor, ...]) -> dict[str, torch.Tensor]:
    try:
        with torch.no_grad():
            tensors = _tensors(module(*(each.clone() for each in batch)))
    except Exception as problem:  # The module's own code may raise anything.
        shapes = listing(shape_text(each.shape) for each in batch)
        message = f"the module does not run on {shapes}"
        help = "a shape in `input` has no batch axis"
        raise error("bad-input-size", message, help, notes=[_reason(problem)]) from None
    if not tensors:
        raise error("bad-model", "the module returns no tensor")
    return tensors


def _tensors(result: Any, name: str = "") -> dict[str, torch.Tensor]:
    """The tensors in a module's result, named by their keys, fields or positions."""
    if isinstance(result, torch.Tensor):
        return {name or "output": result}
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        parts = {f"{name}_{key}" if name else str(key): each for key, each in result.items()}
    elif isinstance(result, list | tuple) and len(result) == 1:
        parts = {name: result[0]}
    elif isinstance(result, list | tuple):
        parts = {f"{name or 'output'}_{index}": each for index, each in enumerate(result)}
    else:
        parts = {}
    return {key: x for part, each in parts.items() for key, x in _tensors(each, part).items()}


def _is_close(actual: Any, expected: Any) -> bool:
    """This looks for another computation, and leaves rounding to the comparison with the spec."""
    near = actual.shape == expected.shape and np.allclose(
        actual, expected, 0, TOLERANCE / 100, True
    )
    return near or difference(actual, expected) < 100 * TOLERANCE


def _sizes(axes: Axes) -> ArrayShape:
    return tuple(axis.size for axis in axes)


def _reason(problem: Exception) -> str:
    first_line = str(problem).strip().partition("\n")[0]
    return f"{type(problem).__name__}: {first_line[:400]}"
