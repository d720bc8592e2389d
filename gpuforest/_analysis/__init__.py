"""What a forest says about its own training: out-of-bag answers and importances."""
