"""What a build was made from. This is the only answer to "is it current?"."""
