"""Three ways to move data through the same rules: portable, cpu and cuda."""
