"""Microphone arrays: geometry, presets, importers, heads and steering vectors."""
