"""The image files of an upload: found by the names in a table, or labelled by their folders."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from jointfit.data.frame import name_key
from jointfit.data.images import IMAGE_SUFFIXES, is_image
from jointfit.errors import InputError
from jointfit.io.cells import cell_name
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.file_index import FileIndex
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.wording import listed

_NO_CLASS = ("unlabelled", "unlabeled")


def is_image_file(source: Source) -> bool:
    """By its name too, so that a broken image is refused as one."""
    with source.path.open("rb") as file:
        return is_image(file.read(12)) or source.name.lower().endswith(IMAGE_SUFFIXES)


def attach_images(tables: Sequence[Table], files: list[Source], context: Context) -> list[Source]:
    """Give the kind `image` to the columns that name these files, and return the others."""
    index, named = FileIndex(files), set[Source]()
    stated = {*map(name_key, context.named("image_columns")), *_known_columns(context)}
    ignored = set(map(name_key, context.named("ignore_columns")))
    for table in tables:
        table.images = index
        for column in (c for c in table.columns if c.key not in ignored):
            cells = column.head(len(column)) if column.is_text or column.key in stated else []
            names = {cell_name(cell) for cell in cells if not isinstance(cell, bytes)}
            if column.key not in stated:
                # Without its extension, a name may be a class's or an id.
                names = {name for name in names if name.lower().endswith(IMAGE_SUFFIXES)}
            found = [index.find(name, table.file) for name in names - {""}]
            # A column of where the images came from may match a few by chance.
            if any(found) and (column.key in stated or 2 * sum(map(bool, found)) >= len(found)):
                column.kind = "image"
                named.update(*found)
    return [file for file in files if file not in named]


def has_class_folders(files: Sequence[Source]) -> bool:
    return len({PurePosixPath(file.name).parent for file in files}) > 1


def folder_table(files: Sequence[Source], upload: str, context: Context) -> Table:
    """A row for each image of `task/class/image.jpg`, or of `class/image.jpg` for one task.

    An image in its task's folder, or in a class's folder named `unlabelled`, has no label.
    """
    expected, folders = context.expected, [PurePosixPath(file.name).parts[:-1] for file in files]
    names = context.named("image_columns") or _known_columns(context)
    table = Table(
        file=upload,
        n_rows=len(files),
        columns=[Column([*names, "image"][0], [file.name for file in files], "image")],
        locate=lambda row: f"file {PurePosixPath(files[row].name).name}",
        images=FileIndex(files),
    )
    if context.predicting:
        tasks = [next((name for name in path if name in expected.tasks), None) for path in folders]
        table.task = Column("task", tasks, "text") if any(tasks) else None
        return table
    depth = max(map(len, folders))
    if loose := [f.name for f, path in zip(files, folders, strict=True) if len(path) < depth - 1]:
        raise InputError(
            f"{upload} has the {listed(loose, 'image')} above its tasks' folders. Put each image "
            "in task/class/, or in task/ if it has no label."
        )
    if not depth:
        raise InputError(
            "The images have no labels. Send a zip or a folder of task/class/image.jpg, or add a "
            "table with a column of their file names.",
            code="no_labels",
        )
    classes = [path[-1] if len(path) == depth else None for path in folders]
    labels = [None if name is None or name.lower() in _NO_CLASS else name for name in classes]
    table.labels = [Column("y", labels, "category")]
    if depth > 1:
        table.task = Column("task", [path[depth - 2] for path in folders], "text")
    return table


def _known_columns(context: Context) -> list[str]:
    return [name for name, kind in context.expected.kinds.items() if kind == "image"]
