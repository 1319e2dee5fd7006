"""Choosing a backend, loading its library, and building the Ascend package."""

BACKENDS = ("auto", "ascend", "cpu", "emulator", "reference")
