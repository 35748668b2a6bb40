"""The process that holds a program under Landlock. It runs on its own, so it imports nothing else of `pipeline`.

Landlock can only grant whole folders and fixed ports. For what needs finer rules, it grants nothing, and a broker
here makes the allowed system calls in the program's place. Brokers act on their own copy of the arguments, so a
program gains nothing by changing them after the check: a call that is handed back to the kernel meets Landlock.
"""
