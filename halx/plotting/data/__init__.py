"""Arrays and sample groupings that both the static figures and the report display."""
