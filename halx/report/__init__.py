"""The HTML report: its JSON data, templates and scripts."""
