"""Scripts for working on convspec."""
