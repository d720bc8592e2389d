"""The scikit-learn interface: recipes for the level loop, with no algorithm of their own."""
