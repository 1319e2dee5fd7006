"""Switching a model of mindone or mindformers to the fused operators, and back."""

from .switch import PatchReport, patch, unpatch

__all__ = ["PatchReport", "patch", "unpatch"]
