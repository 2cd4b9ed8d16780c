"""Load the witness, and then the environment's own sitecustomize if it has one.

This file serves as the sitecustomize module when an existing environment is tested.
"""

import importlib
import os
import sys

importlib.import_module("_torchmatrix_witness")
here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, this)
