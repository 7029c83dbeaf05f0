"""Statistics, from the small factor and from passes over the rows."""
