"""The scripts and style sheets that run in a browser. They are served as they are written, with no build step."""

from importlib.resources import files


def source(*names: str) -> str:
    """Return the text of some of this folder's files, one after the other."""
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)
