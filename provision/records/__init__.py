"""The formats that provision stores."""
