"""Pictures of a state, as arrays. Only the pixels on screen are ever computed."""
