"""Stand-in tensorflow.python.client.device_lib."""

import tensorflow


def list_local_devices():
    return tensorflow._list_devices()
