"""From a float graph and samples of its input to an int8 model. docs/int8.md has the method."""
