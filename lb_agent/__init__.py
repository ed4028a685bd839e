"""What is decided and said."""
