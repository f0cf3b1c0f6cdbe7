"""`halx init`: draft a config, a sample sheet and a panel from event files."""
