"""Every way in which images come gives the same column."""

import base64
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jointfit import InputError
from jointfit.client.payloads import files_body
from jointfit.data.dataset import Dataset
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from tests.support.images import picture, saved, zip_of
from tests.support.training import dataset

PATHS = ["shop/red/a.png", "shop/blue/b.JPG", "home/red/é.webp", "home/blue/d.png"]
BYTES = [picture(k % 2, k, kind) for k, kind in enumerate(["PNG", "JPEG", "WEBP", "PNG"])]
FILES = dict(zip(PATHS, BYTES, strict=True))
TABLE = pd.DataFrame({"task": ["shop", "shop", "home", "home"], "y": ["red", "blue"] * 2})
EXPECTED = list(zip(TABLE.task, TABLE.y, BYTES, strict=True))
BASE64 = [base64.b64encode(data).decode() for data in BYTES]


def rows(data):
    (column,) = data.frames[0].strings
    assert column.kind == "image"
    y, classes = data.targets("classification")
    return [
        (data.task_names[t], None if label != label else classes[int(label)], cell and cell.read())
        for t, label, cell in zip(data.row_task, y, data.frames[0].cells(0), strict=True)
    ]


def table(cells):
    return TABLE.assign(photo=cells).to_csv(index=False)


@pytest.mark.parametrize("above", ["", "export/2024/"])
def test_folders_give_tasks_and_classes(read, above):
    clutter = {"__MACOSX/shop/red/._a.png": b"x", "shop/.DS_Store": b"x", "shop/Thumbs.db": b"x"}
    data = read({"p.zip": zip_of({above + k: v for k, v in (FILES | clutter).items()})})
    assert (rows(data), list(data.frames[0].columns())) == (EXPECTED, ["image"])
    data.save(file := io.BytesIO())
    assert rows(Dataset.load(io.BytesIO(file.getvalue()))) == EXPECTED


def test_an_image_in_no_class_is_unlabelled(read):
    loose = {"home/e.png": picture(2), "home/Unlabeled/f.png": picture(2, 1)}
    found = rows(read({"p.zip": zip_of(FILES | loose)}))
    assert found == EXPECTED + [("home", None, data) for data in loose.values()]


def test_classes_alone_are_one_task_named_after_the_zip(read):
    files = {"red/a.png": BYTES[0], "blue/b.jpg": BYTES[1]}
    assert rows(read({"shop.zip": zip_of(files)})) == EXPECTED[:2]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (PATHS, {}),
        ([path.replace("/", "\\").upper() for path in PATHS], {}),
        ([f"C:/Users/me/{path}" for path in PATHS], {}),
        (["a.png", "b.jpg", "e\u0301.webp", " d.png"], {}),
        (["a", "b", "é", "d"], {"image_columns": ["photo"]}),
        (BASE64, {}),
        ([f"data:image/png;base64,{cell}" for cell in BASE64], {}),
    ],
)
def test_a_table_names_files_or_holds_them(read, cells, options):
    beside = {} if len(cells[0]) > 100 else FILES
    data = read({"p.zip": zip_of({"labels.csv": table(cells), **beside})}, **options)
    assert (rows(data), data.warnings) == (EXPECTED, [])


@pytest.mark.parametrize("cells", [BYTES, [{"bytes": data, "path": "x"} for data in BYTES]])
def test_parquet_holds_bytes(read, cells):
    assert rows(read({"p.parquet": TABLE.assign(photo=cells).to_parquet()})) == EXPECTED


def test_frames_and_records_hold_bytes_or_nothing():
    cells, expected = [*BYTES[:3], None], [*EXPECTED[:3], ("home", "blue", None)]
    assert rows(read_frame(TABLE.assign(photo=cells), ReadOptions())) == expected
    task = {"name": "shop", "X": [{"photo": cell} for cell in BASE64[:2]], "y": ["red", "blue"]}
    assert rows(dataset([task])) == EXPECTED[:2]


@pytest.mark.parametrize("with_table", [False, True])
def test_a_folder_is_sent_with_its_images(read, tmp_path, with_table):
    files = FILES | ({"rows.csv": table(PATHS).encode(), "old/x.csv": b"a"} if with_table else {})
    for name, content in files.items():
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    with files_body(tmp_path / "photos", {}) as body:
        sent = {name: file.read() for _, (name, file) in body["files"]}
    assert sorted(rows(read(sent))) == sorted(EXPECTED)


def test_images_that_no_row_names_are_left_out_with_a_warning(read):
    data = read({"p.zip": zip_of({"a.csv": "x,y\n1,2\n3,4\n", "plots/fit.png": BYTES[0]})})
    assert (data.n_rows, "'plots/fit.png'" in data.warnings[0]) == (2, True)


def test_folders_of_classes_join_a_table_of_unlabelled_pairs(read):
    pairs = {"pairs.csv": "task,image\nhome,1.png\n", "1.png": picture(2)}
    data = read({"p.zip": zip_of(FILES), "q.zip": zip_of(pairs)})
    assert sorted(rows(data), key=str) == sorted([*EXPECTED, ("home", None, picture(2))], key=str)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FILES | {"home/red/cut.png": BYTES[0][:90]}, "'home/red/cut.png' cannot be read"),
        (FILES | {"home/red/x.heic": b"ftypheic"}, "'home/red/x.heic'.* no JPEG, PNG or WebP"),
        (FILES | {"t.csv": table([*PATHS[:3], "gone.png"])}, "line 5.*'gone.png' is no image file"),
        (FILES | {"z/a.png": BYTES[1], "t.csv": table(["a.png", *PATHS[1:]])}, "names 2 files"),
        ({"t.csv": table([*BASE64[:3], BASE64[3][:-41]])}, "line 5"),
        ({"a.png": BYTES[0], "b.png": BYTES[3]}, "The images have no labels"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(read, files, message):
    with pytest.raises(InputError, match=message):
        read({"p.zip": zip_of(files)})


def test_rows_to_predict_are_folders_or_a_table_or_single_files(read, rows_of):
    data = read({"p.zip": zip_of({"t.csv": table(PATHS), **FILES})})

    def found(files, **named):
        new = rows_of(data, files, **named)
        return [cell.read() for cell in new.frames[0].cells(0)], new.task_names

    assert found({"n.zip": zip_of(FILES)}) == (BYTES, ("shop", "home"))
    assert found({"a.png": BYTES[0], "b": BYTES[1]}, task="home") == (BYTES[:2], ("home",))
    named = {"n.csv": "photo\n7\n", "7.png": BYTES[0]}
    assert found(named, task="home") == (BYTES[:1], ("home",))


def test_an_uploads_images_are_never_all_in_memory(read, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    data = saved(Image.fromarray(noise), "JPEG", quality=100)
    upload = {"p.zip": zip_of({f"t/{k % 2}/{k}.jpg": data + bytes(k) for k in range(100)})}
    read({"p.zip": zip_of(FILES)})  # So that nothing is imported while memory is traced.
    tracemalloc.start()
    try:
        read(upload).save(tmp_path / "stored")
        Dataset.load(tmp_path / "stored")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25 * len(data)
