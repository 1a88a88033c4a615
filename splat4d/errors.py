class InputError(Exception):
    """Something that the user can put right. The message is one line: the file, the cause and the remedy."""
