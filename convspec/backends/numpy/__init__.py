"""The reference: each op as plain NumPy, run on the graph as written."""

from convspec.backends.numpy.interpreter import Interpreter

__all__ = ["Interpreter"]
