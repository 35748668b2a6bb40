"""What a program may reach, and the backends that hold it to that."""
