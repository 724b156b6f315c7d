"""Evaluates `{{ }}` as Ansible does, within limits on time and memory."""
