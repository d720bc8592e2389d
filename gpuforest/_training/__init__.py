"""From a numeric table to a forest, on any kernel set."""
