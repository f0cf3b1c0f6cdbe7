"""Selection of findings from the tests of nested populations."""
