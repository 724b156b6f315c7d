"""Hosts that live inside the test process, for tests that need no sandbox and no root."""
