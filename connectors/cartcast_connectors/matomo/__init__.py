"""Matomo: the Live API and saved exports."""
