"""The Shapes dock: aligns Points, Surface and Labels layers."""
