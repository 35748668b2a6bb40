"""Evaluation on other machines: a controller's shards, handed to `focus worker` processes by luigid."""
