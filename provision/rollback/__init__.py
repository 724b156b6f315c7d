"""Records what an apply replaces, undoes it, and frees the records."""
