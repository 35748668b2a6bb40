"""`refs/focus/<issue>/record`: every checkpoint, every rollout and the lease; and the comments that show them."""
