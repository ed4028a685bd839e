"""How well a capture panel worked: its on-target share, and its depth in distinct molecules."""
