"""Random networks, and what PyTorch makes of them.

`layers` and `reference` are written from the manual and import nothing from convspec. `growing` and
`options` draw specs, and `comparing` holds a back end to the reference.
"""
