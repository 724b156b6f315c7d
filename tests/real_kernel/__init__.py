"""A Debian 12 host that boots its own kernel in qemu: see docs/real-kernel.md."""
