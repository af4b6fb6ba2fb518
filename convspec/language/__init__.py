"""Reading a spec: YAML with positions, expressions, the layer kinds and their expansion."""
