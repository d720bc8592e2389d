"""Translate PTX to C: `parsing` reads it, `tables` gives its meanings, and the rest write C."""
