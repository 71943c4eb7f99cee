"""ELF, PE and Mach-O files, and archives of them, read into an `image.Image`."""
