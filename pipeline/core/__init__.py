"""Shapes and decisions. Nothing here runs a program, reads a clock or touches the network."""
