"""`python -m tomolens`, which is also how torchrun starts it."""

from tomolens.cli import main

if __name__ == "__main__":
    main()
