"""Renderers. They format results and never compute them."""
