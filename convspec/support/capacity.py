"""Refusing work that cannot fit in memory, before any of it is allocated."""

from convspec.diagnostics import error
from convspec.diagnostics.wording import byte_size
from convspec.support.machine import available_memory

_ALWAYS_FITS = 2**26


def fits(needed: float) -> bool:
    return needed <= _ALWAYS_FITS or needed <= available_memory()


def need_memory(needed: float, what: str) -> None:
    if not fits(needed):
        free = byte_size(available_memory())
        message = f"{what} needs about {byte_size(needed)} of memory, and {free} is free"
        help = "use a smaller network, input or batch; `check` and `summary` work at any size"
        raise error("out-of-memory", message, help)
