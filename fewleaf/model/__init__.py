"""A backbone with its head and preprocessing, its stored forms, and embedding photos with it."""
