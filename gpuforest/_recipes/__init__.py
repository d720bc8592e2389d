"""The samplers, relabellers and leaf estimators that make each special kind of forest."""
