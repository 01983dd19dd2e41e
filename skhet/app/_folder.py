"""A folder of pictures, as a sheet with one column of paths."""

from pathlib import Path

from skhet.app._sheet import MAX_ROWS, Sheet
from skhet.data._pictures import is_picture

COLUMN = "picture"


def read_folder(folder: Path) -> Sheet:
    """List the pictures in a folder and its subfolders, apart from hidden ones.

    The paths begin with the folder's name. Without it, the answers for one camera's
    IMG_0001.jpg would be found for another's.
    """
    paths = []
    for path in folder.rglob("*"):
        is_hidden = any(part[0] == "." for part in path.relative_to(folder).parts)
        if is_picture(path) and not is_hidden and path.is_file():
            paths.append(path.relative_to(folder.parent).as_posix())
        if len(paths) > MAX_ROWS:
            raise ValueError(
                f"{folder} has over {MAX_ROWS:,} pictures, so label a part of it."
            )
    if not paths:
        raise ValueError(f"{folder} holds no picture, such as a .jpg or .png file.")
    return Sheet([[cell] for cell in [COLUMN, *sorted(paths)]])
