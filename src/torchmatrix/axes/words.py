"""The values of axes that are words, and not versions or numbers."""

NONE = "none"
LATEST = "latest"
# The cuDNN or NCCL that torch comes with.
BUNDLED = "bundled"
# The glibc of the machine that runs the trial.
HOST = "host"
CPU = "cpu"
# The CUDA of the build that a plain `pip install torch` gives.
DEFAULT = "default"
NIGHTLY = "nightly"
# The torch that an image or an existing environment already has.
OWN = "own"
# The torch that a package list, a date or a conda environment gives.
AUTO = "auto"
TODAY = "today"
# The value of a variable that only the other end of a bisect sets.
UNSET = "(unset)"
