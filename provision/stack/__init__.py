"""The version tables and the resolver. It is pure: it takes settings and facts, and gives a stack or a conflict."""
