"""The core: an encoder, what it has learned from, a classifier, and their stored forms."""
