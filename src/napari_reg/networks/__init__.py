"""Networks, and the files that hold their weights.

Modules that define a `torch.nn.Module` load torch, so stages reach them through `blueprints`.
"""
