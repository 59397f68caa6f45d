"""A module or package for each dataset command, named after it."""
