"""Disposable Ubuntu GPU hosts for tests and the demo: see docs/sandbox.md."""

from .api import Request, Sandbox
from .errors import SandboxError

__all__ = ["Request", "Sandbox", "SandboxError"]
