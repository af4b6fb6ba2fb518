"""`--target cpu`: other ways to lower convolutions, and a search for the fastest on this machine.

docs/tuner.md has a glossary and a worked example. `tuner` is the entry point.
"""
