"""`python -m stagewise.cli`."""

from stagewise.cli import main

if __name__ == "__main__":
    main()
