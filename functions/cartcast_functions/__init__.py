"""The scoring service: one HTTP app, its cloud adapters and its history stores."""
