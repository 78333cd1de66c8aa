"""Photos, labelled collections, episodes and the catalogue."""
