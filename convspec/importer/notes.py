"""What a user must be told of the ways in which a spec differs from its model."""

from convspec.diagnostics.wording import choices, count, listing, shape_text
from convspec.importer.draft_layer import NORMS, DraftLayer
from convspec.importer.model import OnnxModel, Operator
from convspec.importer.translating import Translation

#: Few networks of more convolutions than this are trained with no norm.
_SHALLOW = 16
_KEEP_THE_NORMS = (
    "It runs the same, but may not fine-tune. To keep the norms, import the module with "
    "`convspec.import_torch`, or a timm model as `hf://timm/NAME`"
)


def layouts(translation: Translation) -> list[str]:
    notes, last = [], translation.channels_last
    if shapes := [x.options["shape"] for name, x in translation.inputs.items() if name in last]:
        notes.append(
            f"the model takes channels last, and the spec takes them first, as "
            f"{listing(map(shape_text, shapes))}: convert a batch with `np.moveaxis(x, -1, 1)`"
        )
    if moved := [name for name in translation.outputs if name in last]:
        notes.append(
            f"the model gives {choices(moved, 'and')} with channels last, and the spec with "
            f"channels first"
        )
    if translation.added_axes:
        notes.append(
            f"the spec gives {choices(translation.added_axes, 'and')} with a batch and channels, "
            f"where the model squeezes an axis of size 1 away"
        )
    return notes


def folded_norms(model: OnnxModel, layers: list[DraftLayer]) -> list[str]:
    if model.is_module:
        return []
    convolutions = [layer for layer in layers if layer.kind in ("conv", "conv_transpose")]
    if folded := sum(_took_in_a_norm(layer.operator) for layer in convolutions):
        return [
            f"the exporter folded a batch norm into {count(folded, 'convolution')}, and the spec "
            f"lacks {'those norms' if folded > 1 else 'that norm'}. {_KEEP_THE_NORMS}"
        ]
    if len(convolutions) > _SHALLOW and not any(layer.kind in NORMS for layer in layers):
        return [
            f"the spec has {len(convolutions)} convolutions and no norm: if the original had batch "
            f"norms, they were folded in. {_KEEP_THE_NORMS}"
        ]
    return []


def _took_in_a_norm(operator: Operator) -> bool:
    """TorchScript then gives the weight a name of its own. The other exporters leave a word of the
    norm in the node's name or metadata."""
    if operator.inputs[1].startswith("onnx::Conv") and len(operator.inputs) > 2:
        return True
    scopes = (entry.value for entry in operator.node.metadata_props if "stack" not in entry.key)
    record = " ".join([operator.name, *operator.inputs[1:], *scopes])
    return "batchnorm" in record.lower().replace("_", "")
