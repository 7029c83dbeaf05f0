"""Many fits at once: of several responses, or of several groups of rows."""
