"""Published checkpoints, unrenamed, on a real photo."""

import numpy as np
import pytest
import skimage.data
import timm
import torch
from PIL import Image
from torchvision import transforms

import convspec
from tests.support import example, relative_error

CATS = {"Egyptian cat", "tabby", "tiger cat"}


@pytest.fixture(scope="module")
def cat(tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "cat.png"
    Image.fromarray(skimage.data.chelsea()).save(path)
    return path


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@pytest.mark.parametrize(
    "way", [{"backend": "numpy"}, {"target": "portable"}, {"target": "cpu"}], ids=str
)
def test_logits_match_timm(name, way, cat):
    prepare = transforms.Compose(
        [transforms.Resize(224), transforms.CenterCrop(224), transforms.ToTensor()]
    )
    photo = prepare(Image.open(cat))[None]
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        expected = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()(normalize(photo))
    session = example(name).session(f"hf://timm/{name}.a1_in1k", **way)
    assert relative_error(session(photo), expected) < 1e-4
    assert relative_error(session(photo.flip(-1)), expected) > 1e-2


def test_the_command_line_sees_a_cat(cat, convspec_cli):
    spec = example("resnet18").path
    assert (
        convspec_cli(
            "compile", spec, "--weights", "hf://timm/resnet18.a1_in1k", "-o", "m.onnx"
        ).status
        == 0
    )
    status, out, err = convspec_cli("run", "m.onnx", cat, "--top", 3)
    assert (status, "resized and centre-cropped from 300×451 to 224×224" in err) == (0, True)
    assert {line.split("%  ")[1] for line in out.splitlines()[1:]} == CATS


@pytest.mark.parametrize("form", ["Winograd 4×4", "Winograd 6×6 on rows"])
def test_the_largest_tiles_keep_their_precision_on_a_real_photo(form, cat):
    from convspec.compiler.options import Options
    from convspec.compiler.tuning.lowering import build
    from convspec.compiler.tuning.report import form_name
    from convspec.runtime.loading import engine_for
    from convspec.weights import matching, reading
    from tests.compiler.tuning.support import cheapest, planner_for

    net = example("resnet18")
    weights = matching.match(net.graph, reading.read("hf://timm/resnet18.a1_in1k"), "the hub")
    planner = planner_for(net, 1, weights)

    def is_other(_, each):
        return form_name(each).split(",")[0] != form

    plan = cheapest(planner, is_other)
    assert sum(not is_other(*choice) for choice in plan) == 13
    photo = np.moveaxis(np.asarray(Image.open(cat), np.float32)[:224, 100:324] / 255, -1, 0)[
        None
    ].copy()
    tuned = engine_for(build(planner, plan, Options()).model)({"input": photo})
    reference = convspec.load(net.path).session(weights, backend="numpy", dtype="float64")
    assert relative_error(tuned["output"], reference(photo)) < 1e-4
