"""Detect, describe and match keypoints, and find the pose that the matches agree on."""

from napari_reg.keypoints.picking import spread_landmarks

__all__ = ["spread_landmarks"]
