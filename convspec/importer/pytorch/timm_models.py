"""timm's models, which say how they are fed and what their classes are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from convspec.data import hub_config
from convspec.diagnostics import error
from convspec.importer.ends import KnownClasses
from convspec.language.checkpoint import Checkpoint
from convspec.language.stated import Stated
from convspec.support import extras
from convspec.weights import hub


class Known(NamedTuple):
    """What a module says of itself."""

    shape: Sequence[int] | None = None
    stated: Stated = Stated()
    classes: KnownClasses = KnownClasses()
    description: str = ""


def with_configuration(given: Any) -> tuple[Any, Known]:
    """`given` is a module, or the address of one of timm's."""
    address = hub.address_of(given) if Checkpoint(given).is_on_hub else None
    module = _download(address) if address else given
    config = getattr(module, "pretrained_cfg", None)
    if not config:
        return module, Known()
    classes = getattr(module, "num_classes", None)
    stated, labels = hub_config.of_timm(config, classes)
    known = KnownClasses(classes, labels if len(labels) == classes else ())
    return module, Known(
        config.get("input_size"), stated, known, f"From {address}." if address else ""
    )


def _download(address: hub.Address) -> Any:
    timm = extras.need("timm", "timm", f"importing {address}")
    config = hub.fetch(address, "config.json")
    if address.file or not config or b'"architecture"' not in config.read_bytes():
        help = "for another model, import its ONNX file, or its module with `convspec.import_torch`"
        raise error("bad-model", f"{address} is not the repository of a timm model", help)
    hub.fetch_weights(address)  # For its reason, should the download fail.
    try:
        return timm.create_model(f"hf-hub:{str(address).removeprefix('hf://')}", pretrained=True)
    except Exception as problem:  # timm passes on the errors of its models and of the Hub's client.
        message, help = f"timm cannot build {address}", "a newer release of timm may know it"
        raise error("bad-model", message, help, notes=[str(problem)[:400]]) from None
