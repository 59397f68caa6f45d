"""The checks that only the validator makes, one module for each thing inspected."""
