"""Helpers that several components share. Nothing in here is a component."""
