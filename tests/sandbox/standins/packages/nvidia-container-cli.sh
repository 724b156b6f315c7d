#!/bin/sh
nvidia-smi -L >/dev/null || { echo "nvidia-container-cli: initialization error: nvml error: driver not loaded" >&2; exit 1; }
nvidia-smi -L | sed 's/^GPU \([0-9]*\): /Device Index:   \1\nModel:          /'
