"""Programs that write the generated pages of the docs. They are not part of the wheel."""
