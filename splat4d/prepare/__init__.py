"""What a video lacks before it can train: poses, depth, and masks of the objects that move."""
