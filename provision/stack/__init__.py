"""Version tables and the resolver. Pure: wishes and facts in, a stack or a conflict out."""
