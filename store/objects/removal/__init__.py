"""What must be known or saved before a tree is deleted or replaced."""
