"""Choosing among models by running them.

`racing` and `cache` work for any models that take the same inputs. `planner` and `prices` find the
float32 plans that are worth running.
"""
