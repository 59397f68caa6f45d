"""Other frameworks' output forms and drop-in evaluators."""
