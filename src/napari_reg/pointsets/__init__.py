"""Deformable registration of point clouds and surfaces, after Castaño-Aguirre et al. (2024).

In order: `working` copies, `starts`, the `search` for the best `blend`, `refining`, `verdict`.
"""
