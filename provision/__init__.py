"""Take Ubuntu GPU hosts from bare to a verified deep-learning stack over SSH."""

__version__ = "0.1.0"
