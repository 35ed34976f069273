import sys
from pathlib import Path

# Run as a folder, Python puts the package itself on the path instead of its parent.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from standin.server import main

main()
