"""Gets files to a host, directly or through the controller's cache."""
