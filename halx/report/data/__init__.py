"""Result tables and arrays, converted to the JSON that the report's scripts read."""
