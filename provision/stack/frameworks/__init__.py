"""The frameworks: `NAME_framework.py` holds all that is particular to NAME, on the interface in `base.py`."""
