"""A run's results as text, tables, arrays, pictures or sounds, written as they come."""

from convspec.runtime.results.result import Note, Result

__all__ = ["Note", "Result"]
