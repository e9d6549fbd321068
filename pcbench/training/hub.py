"""Finding weights: in a run folder, in a file, or on the Hugging Face hub."""

import re
from pathlib import Path

from pcbench.errors import InputError, unknown_name
from pcbench.runs.folder import Run
from pcbench.training.published import OWNER, PUBLISHED

_ADDRESS = re.compile(r"hf:/+(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<file>.+))?")


def is_run(run: Path | str) -> bool:
    """Whether `run` is meant as a run folder, whole or not, and not as weights alone."""
    path, name = Path(run).expanduser(), str(run).removeprefix(f"{OWNER}/")
    if path.exists():
        return path.is_dir()
    named = name.startswith(("hf:/", "spunet-", "spvcnn-")) or name != str(run)
    return not named and path.suffix not in (".ckpt", ".safetensors")


def locate(run: Path | str, checkpoint: str = "best") -> Path:
    """The file of weights that `run` names. A download is kept in the hub's own cache."""
    path, name = Path(run).expanduser(), str(run).removeprefix(f"{OWNER}/")
    if is_run(run):
        return Run(path).checkpoint(checkpoint)
    if path.is_file():
        return path
    if address := _ADDRESS.fullmatch(str(run)):
        owner, _, name = address["repo"].partition("/")
        if owner != OWNER or address["file"]:
            file = address["file"] or f"checkpoints/{checkpoint}.ckpt"
            return _download(address["repo"], file, address["revision"])
    if name in PUBLISHED:
        return _download(f"{OWNER}/{name}", "model.safetensors", PUBLISHED[name].revision)
    if str(run).startswith("hf:") and not address:
        raise InputError(f"{run} is no address on the hub. Write hf://OWNER/REPO[/FILE].")
    if path.suffix in (".ckpt", ".safetensors"):
        raise InputError(f"{path}: there is no such file. Check its name.")
    raise unknown_name("published model", name, PUBLISHED)


def _download(repo: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, file, revision=revision))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot download {file} of {repo} from the Hugging Face hub ({cause}). "
            "Check the name and the network, or download the file elsewhere and give its path."
        ) from None
