"""A first look at perpend, on real data and on a large design."""
