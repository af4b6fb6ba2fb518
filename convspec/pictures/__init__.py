"""Diagrams, reports and animations, all drawn from the engine's numbers."""
