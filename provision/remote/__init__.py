"""What runs on the host: the standard library only, on Python 3.5 and later."""
