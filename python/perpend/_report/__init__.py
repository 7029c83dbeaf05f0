"""Summaries, plots, tables of fits and the HTML page. Renderers format and never compute."""
