"""Deformable registration of point clouds and surfaces, after Castaño-Aguirre et al. (2024)."""
