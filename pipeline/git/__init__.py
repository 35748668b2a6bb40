"""Git objects, their transport, and the one work tree in which programs run."""
