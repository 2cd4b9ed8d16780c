"""Share the user's Hugging Face and torch caches with the cells of a workload, read-only."""

import dataclasses
import os
from pathlib import Path

from torchmatrix.definition.workload import Workload, mount_path
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path


def with_model_caches(workload: Workload) -> Workload:
    """Return the workload with the caches mounted, and with the variables that lead to them.

    Only the folders of downloaded models are shared, and not the one above them, which holds the
    user's token. They count as inputs, so a result is not reused after a model has changed.
    """
    hub, torch = _hub_cache(), _folder("TORCH_HOME", _user_cache() / "torch")
    env: dict[str, str | None] = {}
    if hub.is_dir():
        # Releases of huggingface_hub before 0.19 read only the second name.
        env |= dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(hub))
        env |= {} if workload.network else {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
    if (torch / "hub").is_dir():
        env["TORCH_HOME"] = str(torch)
    found = [folder for folder in (hub, torch / "hub") if folder.is_dir()]
    if not found:
        raise UsageError(
            f"--model-caches: neither {hub} nor {torch / 'hub'} exists",
            "set HF_HOME or TORCH_HOME, or run the script once to download its models",
        )
    folders = tuple(mount_path(str(folder), Path.cwd()) for folder in found)
    return dataclasses.replace(
        workload,
        mounts=workload.mounts + folders,
        inputs=workload.inputs + folders,
        env={**env, **workload.env},
    )


def _hub_cache() -> Path:
    home = _folder("HF_HOME", _user_cache() / "huggingface")
    return _folder("HF_HUB_CACHE", _folder("HUGGINGFACE_HUB_CACHE", home / "hub"))


def _user_cache() -> Path:
    return _folder("XDG_CACHE_HOME", user_path("~/.cache"))


def _folder(variable: str, default: Path) -> Path:
    return (user_path(os.environ[variable]) if os.environ.get(variable) else default).resolve()
