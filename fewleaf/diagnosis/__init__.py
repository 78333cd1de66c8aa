"""What a user does with a model: teach it classes, diagnose photos, validate it and export it."""
