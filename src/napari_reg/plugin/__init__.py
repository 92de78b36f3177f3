"""The napari side: the reader, and a dock that shows a workspace."""
