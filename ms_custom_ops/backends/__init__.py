"""Choosing a backend, loading its library, and building the Ascend package."""
