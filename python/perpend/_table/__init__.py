"""`Table`, and its text, HTML, Markdown, LaTeX and CSV forms."""
