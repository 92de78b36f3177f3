"""The dock's steps, top to bottom: pair, landmarks, register, check and export."""
