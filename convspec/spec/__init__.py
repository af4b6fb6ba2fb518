"""Reading a spec: YAML with positions, expressions, and the models of the file."""
