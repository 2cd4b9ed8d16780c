"""A stand-in for the hook by which NVIDIA's container toolkit, from 1.18, indexes the driver.

It names the driver's folder in a new file under /etc/ld.so.conf.d, and runs the host's ldconfig.
"""

import json
import subprocess
import sys
from pathlib import Path

bundle = Path(json.load(sys.stdin)["bundle"])
root = bundle / json.loads((bundle / "config.json").read_text())["root"]["path"]
(root / "etc/ld.so.conf.d").mkdir(exist_ok=True)
(root / "etc/ld.so.conf.d/00-nvcr-1.conf").write_text(f"{sys.argv[1]}\n")
subprocess.run(["/sbin/ldconfig", "-r", root], check=True)
