"""`python -m napari_reg` is the `napari-reg` command."""

from napari_reg.cli import main

if __name__ == "__main__":
    main()
