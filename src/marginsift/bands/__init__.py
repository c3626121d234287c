"""Band selection."""
