"""Pooling layers."""

from typing import Annotated, Literal

from pydantic import Field

from convspec.arithmetic.window import Window
from convspec.diagnostics import error
from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds import sliding
from convspec.language.kinds.base import Layer, Site


class _Pool(Layer):
    main = "kernel"

    kernel: Annotated[fields.Counts, sliding.KERNEL]
    stride: Annotated[tuple[int, ...] | None, fields.COUNTS] = Field(
        None, description="The step between windows; by default, the kernel."
    )
    padding: fields.Padding = Field(
        fields.NO_PADDING, description="A padding word, or numbers up to half the kernel."
    )
    ceil_mode: fields.Flag = Field(
        False, description="Keep a last window that hangs over the end, if it starts in the input."
    )

    def check_together(self) -> None:
        sliding.check_word(
            self.padding, self.kernel, self.stride or self.kernel, vars(self).get("dilation", (1,))
        )

    def _windows(self, site: Site, dilation: tuple[int, ...]) -> tuple[Window, ...]:
        windows = sliding.windows(
            site, self.kernel, self.stride or self.kernel, dilation, self.padding
        )
        for window in windows:
            amount = max(window.before, window.after)
            if isinstance(self.padding, fields.Amounts) and amount > window.kernel // 2:
                message = (
                    f"a padding of {amount} is more than half of the kernel of {window.kernel}"
                )
                help = (
                    f"the most here is {window.kernel // 2}, as in PyTorch; a `pad` layer can add "
                    f"more"
                )
                raise error("bad-value", message, help, option="padding")
        return tuple([window._replace(ceil_mode=self.ceil_mode) for window in windows])


class MaxPool(_Pool):
    """The largest value in each window. Padding holds −∞."""

    examples = {
        "max_pool": ("[64, 112, 112]", "{kernel: 3, stride: 2, padding: 1}", "[64, 56, 56]")
    }

    dilation: sliding.Dilation = (1,)

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Pool("max", self._windows(site, self.dilation)))


class AvgPool(_Pool):
    """The mean of each window."""

    examples = {"avg_pool": ("[6, 28, 28]", "2", "[6, 14, 14]")}

    count_include_pad: Annotated[bool | None, fields.FLAG] = Field(
        None,
        description=(
            "Whether padding counts in the mean: true, but false with `same` and `same_upper`."
        ),
    )

    def expand(self, site: Site) -> Node:
        counted = self.count_include_pad
        if counted is None:
            counted = self.padding not in ("same", "same_upper")
        return site.apply(ops.Pool("avg", self._windows(site, (1,)), counted))


class GlobalPool(Layer):
    """The mean, or the largest value, of each channel. Every spatial axis becomes 1."""

    examples = {
        "global_avg_pool": ("[512, 7, 7]", "", "[512, 1, 1]"),
        "global_max_pool": ("[100, 54]", "", "[100, 1]"),
    }

    def expand(self, site: Site) -> Node:
        return site.apply(ops.AdaptivePool(_reduction(site), (1,) * site.rank))


class AdaptivePool(Layer):
    """Pools to a given size, whatever the input's. The windows are PyTorch's, for any ratio."""

    main = "size"
    examples = {
        "adaptive_avg_pool": ("[8, 12, 12]", "7", "[8, 7, 7]"),
        "adaptive_max_pool": ("[8, 12, 20]", "[3, 5]", "[8, 3, 5]"),
    }

    size: fields.Counts = Field(description="The output's spatial size.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.AdaptivePool(_reduction(site), site.per_axis(self.size, "size")))


def _reduction(site: Site) -> Literal["max", "avg"]:
    return "max" if "max" in site.scope.kind else "avg"
