"""Diagnostics as data, their codes, and how they are printed."""

from convspec.diagnostics.diagnostic import (
    Call,
    Diagnostic,
    Label,
    Repair,
    Source,
    Span,
    SpecError,
    error,
)

__all__ = ["Call", "Diagnostic", "Label", "Repair", "Source", "Span", "SpecError", "error"]
