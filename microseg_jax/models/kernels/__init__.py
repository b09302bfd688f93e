"""Faster forms of plain operations."""
