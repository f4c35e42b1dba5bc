"""What turns a trunk's features into masks or boxes."""
