"""`validate`: its pass over a dataset, and a module for each thing inspected."""
