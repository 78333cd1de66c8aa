"""One training loop, and the episodic and supervised steps that it runs."""
