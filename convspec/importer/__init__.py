"""From an ONNX model or a PyTorch module to a spec and its weights. `pipeline` lists the steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from convspec.diagnostics import error
from convspec.importer.model import OnnxModel
from convspec.importer.pipeline import Imported, Request, import_model
from convspec.importer.reading import read_onnx
from convspec.language.stated import Keywords, Stated
from convspec.network import Shape
from convspec.support import extras, file_kinds
from convspec.support.files import PathLike, check_output

__all__ = ["Imported", "import_onnx", "import_torch"]


def import_onnx(
    model: PathLike,
    output: PathLike,
    *,
    input: Shape | Mapping[str, Shape] | None = None,
    outputs: str | Sequence[str] = (),
    force: bool = False,
    **stated: Unpack[Keywords],
) -> Imported:
    """Write the spec `output`, with its weights beside it, once it is seen to match `model`.

    `input` chooses the sizes that the model leaves open, by name if it has several inputs.
    `outputs` cuts the model at those tensors. `mean`, `std`, `range`, `task` and the like go into
    the spec. Existing files are kept unless `force` is set. Raises `SpecError`.
    """
    shapes = input if isinstance(input, Mapping) else {"": input} if input else {}
    request = Request(_spec_path(output, [model], force), force, shapes, Stated.of(stated))
    path, names = Path(model), [outputs] if isinstance(outputs, str) else outputs
    found = OnnxModel(read_onnx(path), str(path), path.parent, names)
    return import_model(found, request._replace(protected=(path, *found.data_files)))


def import_torch(
    module: Any,
    output: PathLike,
    input: Any = None,
    *,
    force: bool = False,
    **stated: Unpack[Keywords],
) -> Imported:
    """As `import_onnx`, for a `torch.nn.Module` or the address `hf://timm/NAME`. Its batch norms,
    its dropout and the names of its modules are kept.

    `input` is a shape or an example batch, or a mapping of them by name for several inputs. A timm
    model needs none, and brings its preprocessing and labels.
    """
    request = Request(_spec_path(output, [], force), force, {}, Stated.of(stated))
    extras.need("torch", "torch", "importing a PyTorch module")
    from convspec.importer.pytorch import timm_models, tracing

    module, known = timm_models.with_configuration(module)
    tracing.need_module(module)
    inputs = tracing.Inputs.of(known.shape if input is None else input)
    # timm keeps its configuration for colour when a model is built for other channels.
    fits = known.shape and [axes[0].size for axes in inputs.axes.values()] == [known.shape[0]]
    with TemporaryDirectory() as folder, tracing.traced(module, inputs, Path(folder)) as trace:
        request = request._replace(
            shapes=inputs.shapes,
            stated=request.stated.over(known.stated) if fits else request.stated,
            classes=known.classes,
            description=known.description,
            module_classes=trace.classes,
            check=trace.check,
        )
        return import_model(trace.model, request)


def _spec_path(output: PathLike, inputs: Sequence[PathLike], force: bool) -> Path:
    path = check_output(output, file_kinds.SPEC, inputs, replace=force)
    if path.suffix.lower() in (".onnx", ".safetensors", ".txt"):
        raise error("cannot-write", f"{path} is not a name for a spec", "end it in `.yaml`")
    return path
