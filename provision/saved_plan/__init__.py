"""Plans that are saved to a file and applied later."""
