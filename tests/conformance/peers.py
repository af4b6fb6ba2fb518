"""Holding a zoo network to another library's module."""

import torch

from tests.support import relative_error

TOLERANCE = 1e-4
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
_WEIGHTED = torch.nn.Conv1d | torch.nn.Conv2d | torch.nn.ConvTranspose1d | torch.nn.Linear


@torch.no_grad()
def bring_to_unit_scale(module, x, damped=()):
    """A fresh network's signal fades, or its branches are switched off, and then any two agree.
    So every vector is redrawn, and each layer is scaled to what it really receives. Those whose
    names end in `damped` are smaller, for a network that would amplify rounding."""
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.2)
        elif parameter.squeeze().ndim == 1:
            parameter.uniform_(0.5, 1).mul_(0.3 if name.endswith(damped) else 1)

    def rescale(layer, _, y):
        if y.shape[1] == 1 and layer.bias is not None:
            layer.bias -= y.mean()
            y = y - y.mean()
        spread = y.std()
        for parameter in layer.parameters():
            parameter /= spread
        return y / spread

    def fit_statistics(layer, given):
        mean, variance = given[0].mean((0, 2, 3)), given[0].var((0, 2, 3))
        layer.running_mean.copy_(mean + 0.1 * torch.randn_like(mean))
        layer.running_var.copy_(variance + 0.3 * torch.rand_like(mean) + 0.1)

    hooks = []
    for layer in module.eval().modules():
        if isinstance(layer, _WEIGHTED):
            hooks.append(layer.register_forward_hook(rescale))
        elif isinstance(layer, torch.nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(fit_statistics))
    module(x)
    for hook in hooks:
        hook.remove()


def in_order(net, tensors):
    """Another module's tensors under the network's names, paired by their order."""
    kept = [each for name, each in tensors.items() if not name.endswith("num_batches_tracked")]
    return {ours.name: each for ours, each in zip(net.graph.owners, kept, strict=True)}


@torch.no_grad()
def assert_is_the_same_network(net, module, x, entering, same_names=True, damped=()):
    """`x` holds two samples, and `entering` is what the module is given for them."""
    bring_to_unit_scale(module, entering, damped)
    expected, weights = module(entering), module.state_dict()
    weights = weights if same_names else in_order(net, weights)
    assert 0.1 < expected.std() < 10
    assert net.summary().params == sum(each.numel() for each in module.parameters())
    for backend in ("onnxruntime", "numpy"):
        y = net.session(weights, backend=backend)(x)
        assert relative_error(y, expected) < TOLERANCE, backend
        assert relative_error(y[0], expected[1]) > 10 * TOLERANCE

    name, first = next(iter(weights.items()))
    changed = first.clone()
    changed.view(-1)[0] += 5 * first.std()
    y = net.session(weights | {name: changed})(x)
    assert relative_error(y, expected) > 3 * TOLERANCE
