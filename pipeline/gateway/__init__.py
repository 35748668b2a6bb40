"""Gateways: a program talks to one upstream through each, and the key is added outside the sandbox."""
