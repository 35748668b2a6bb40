"""Everything that people and agents read. Sentences are made here from stored facts, and are never compared."""
