"""Readers and writers. Every format gives the same Program."""
