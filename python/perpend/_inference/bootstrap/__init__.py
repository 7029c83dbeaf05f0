"""The restricted wild bootstrap, its weights and its intervals."""
