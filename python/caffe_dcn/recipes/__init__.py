"""How a new run trains: fitted to its data by default, or as in the papers."""
