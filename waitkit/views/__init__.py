"""Plots, graphs, listings and reports. They draw frames and compute nothing."""
