"""The tasks that steer a play and do nothing on the host. The walker in `tasks` carries them out."""
