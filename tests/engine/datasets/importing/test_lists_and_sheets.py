import numpy as np
import openpyxl
import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.parsing.list_files import read_list
from lenscast.datasets.parsing.reading import ChoiceNeeded
from support.data_files import files

LABELS = {"a 1.jpg": "big cat", "b.v2.jpg": "dog", "é.png": "big cat", "d.jpg": "dog"}
PICTURES = {f"pics/{name}": None for name in LABELS}


def lines(pattern, top=""):
    return top + "".join(pattern.format(name=name, label=label, upper=name.upper()) for name, label in LABELS.items())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("all.txt", lines("pics/{name} {label}\n")),
        ("all.cls", lines("./pics/{name}\t{label}\n").rstrip()),
        ("all", lines("pics\\{name}   {label}  \r\n\r\n", "\ufeff")),
        ("all.txt", lines("D:\\Users\\x\\pics\\{name},{label}\r", "My pets\rfile,label\r")),
        ("all.txt", lines('"/home/x/{name}";"{label}"\n', "# made on Monday\n")),
        ("all.lst", lines("7\t{label}\tpics/{name}\n")),
        ("all.txt", lines("PICS/{upper} {label}\n")),
        ("all.csv", lines("pics/{name} {label}\n")),
        ("all.csv", lines("pics/{name},{label}\n")),
        ("all.csv", lines("{label};{name};;\r\n", "\ufeffPets in 2026;;;\r\n;;;\r\nClass;File Name;;\r\n")),
        ("all.tsv", lines("1\t{name}\t{label}\tseen\n", "id\timage\tlabel\tnote\n")),
    ],
)
def test_a_list_as_people_save_it_is_the_clean_list(load, file, text):
    found = load(PICTURES | {file: text})
    assert (found.summary.task, found.each("label"), found.skipped) == ("classify", LABELS, {})
    assert load((), file).each("label") == LABELS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("file", ["all.txt", "all.csv"])
def test_another_encoding_is_named_and_not_passed_over(load, encoding, file):
    with pytest.raises(LenscastError, match=f"{file}.*UTF-8"):
        load(PICTURES | {file: lines("pics/{name},{label}\n").encode(encoding)})


def test_numbers_take_their_names_and_order_from_a_list_of_classes(load):
    entries = {"1.jpg": None, "2.jpg": None, "train.txt": "1.jpg 2", "val.txt": "2.jpg 0"}
    assert load(entries).classes == ["0", "2"]
    found = load({"classes.txt": "\ufeffzebra\r\nant\r\nmoose\r\n\r\n"})
    assert found.classes == ["zebra", "ant", "moose"]
    assert (found.each("label"), found.each("split")) == (
        {"1.jpg": "moose", "2.jpg": "zebra"},
        {"1.jpg": "train", "2.jpg": "val"},
    )


def test_labels_that_are_mostly_distinct_are_text(load):
    texts = {"1.jpg": "no  parking", "2.jpg": '"Quoted"', "3.jpg": "0042", "4.jpg": "a, b"}
    found = load(dict.fromkeys(texts) | {"all.txt": "".join(f"{name} {text}\n" for name, text in texts.items())})
    assert (found.kind, found.each("text"), found.classes) == (("list", "text-recognize"), texts, [])
    assert "--task classify" in found.warnings
    assert len(load(task="classify").classes) == 4


@pytest.mark.parametrize(("file", "choices"), [("all.txt", {"task": "text-recognize"}), ("train_text.txt", {})])
def test_a_text_may_be_the_name_of_an_image(load, file, choices):
    found = load({"1.jpg": None, "2.jpg": None, file: "1.jpg\tx.jpg\n2.jpg\ty.png\n"}, **choices)
    assert found.each("text") == {"1.jpg": "x.jpg", "2.jpg": "y.png"}


def test_labels_that_are_half_distinct_are_asked_about(load):
    names = [f"{number}.jpg" for number in range(21)]
    with pytest.raises(ChoiceNeeded, match="--task") as asked:
        load(dict.fromkeys(names) | {"all.txt": "".join(f"{name} w{n // 2}\n" for n, name in enumerate(names))})
    assert (asked.value.option, set(asked.value.choices)) == ("task", {"classify", "text-recognize"})
    assert load(task="text-recognize").records["20.jpg"].text == "w10"


def test_paired_lists(load, data):
    pair = {"pets_img.txt": lines("pics/{name}\r\n"), "pets_label.txt": lines("{label}\n\n", "\ufeff")}
    assert load(PICTURES | pair).each("label") == LABELS
    for sources in (["pets_img.txt"], ["pets_label.txt"], list(pair)):
        found = load((), *sources)
        assert (found.summary.samples, found.each("label")) == (4, LABELS)
    assert [entry.value for entry in read_list(data / "pets_img.txt")] == list(LABELS.values())
    with pytest.raises(LenscastError, match=r"has 4 lines, but pets_label\.txt has 1"):
        load({"pets_label.txt": "dog"})


@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "x\\a b.jpg y\\first.png"},
        {"train_img.txt": "x/a b.jpg", "train_label.txt": "y/first.png"},
        {"train.csv": "mask,image\nfirst.png,a b.jpg"},
    ],
)
def test_lists_of_masks(load, lists):
    mask = np.zeros((30, 40), np.uint8)
    mask[5:20, 5:20] = 2
    found = load({"x/a b.jpg": None, "y/first.png": mask} | lists)
    assert found.summary.task == "segment" and (found.sample("a b.jpg").mask == mask).all()


def test_a_missing_image_is_never_taken_from_another_folder(load):
    pictures = dict.fromkeys(["cat/1.jpg", "dog/1.jpg", "dog/2.jpg", "dog/3.jpg"])
    text = "/old/cat/1.jpg cat\n/old/cat/2.jpg cat\n/old/dog/1.jpg dog\n/old/bird/3.jpg dog\nnonsense\n"
    found = load(pictures | {"all.txt": text})
    assert sorted(record.path[-9:] for record in found.project.index.records()) == ["cat/1.jpg", "dog/1.jpg"]
    assert found.skipped.keys() == {"2.jpg", "3.jpg", "all.txt, line 5"}
    assert "no label file names, left out: 2" in found.warnings


def test_a_name_that_two_folders_share_is_not_guessed(load):
    with pytest.raises(LenscastError, match="not found"):
        load({"monday/1.jpg": None, "friday/1.jpg": None, "all.txt": "1.jpg 0"}, "all.txt")


def test_images_may_be_spread_over_folders(load):
    found = load({"part1/a.jpg": None, "part2/b.jpg": None, "meta.csv": "image_id,dx,age\na,nv,3\nb,nv,4"}, target="DX")
    assert found.each("label") == {"a.jpg": "nv", "b.jpg": "nv"}


def test_an_image_in_two_lists_is_reported_and_kept_once(load):
    found = load({"1.jpg": None, "2.jpg": None, "train.txt": "1.jpg 0", "val.txt": "1.jpg 0\n2.jpg 1"})
    assert found.each("split") == {"1.jpg": "train", "2.jpg": "val"} and "in two splits" in found.warnings


@pytest.mark.parametrize("marks", [("1", "0"), ("X", ""), ("TRUE", "FALSE")])
def test_a_sheet_may_give_splits_and_a_column_for_each_class(load, marks):
    sheet = "filename, cat, dog, split\n1.jpg,{0},{1},Train\n2.jpg,{1},{0},validation\n3.jpg,{0},{0},train\n"
    sheet = sheet.format(*marks)
    found = load({"1.jpg": None, "2.jpg": None, "3.jpg": None, "_classes.csv": sheet})
    assert found.each("labels") == {"1.jpg": ["cat"], "2.jpg": ["dog"], "3.jpg": ["cat", "dog"]}
    found = load(task="classify")
    assert found.each("label") == {"1.jpg": "cat", "2.jpg": "dog", "3.jpg": "cat+dog"}
    assert found.records["2.jpg"].split == "val" and "several classes, joined" in found.warnings


def test_a_sheet_with_several_possible_columns_asks(load):
    with pytest.raises(ChoiceNeeded) as asked:
        load({"1.jpg": None, "all.csv": "file,colour,grade\n1.jpg,red,A\n"})
    assert (asked.value.option, asked.value.choices) == ("target", ["colour", "grade"])


@pytest.mark.parametrize(
    "sheet",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,cat,4,6,20.5,15\nb.jpg,40,30,,,,,\n",
        "\ufeffBoxes;;;;;\r\n\r\nImage;X Min;Y Min;X Max;Y Max;Label\r\na.jpg;4;6;20,5;15;cat\r\nb.jpg;;;;;\r\n",
        "a.jpg,4,6,20.5,15,cat\nb.jpg,,,,,\n",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,4,6,16.5,9,a.jpg\n,,,,,b.jpg\n",
        'image_id,width,height,bbox,class\na,40,30,"[4, 6, 16.5, 9]",cat\nb,40,30,,\n',
        "file,class,x_center,y_center,w,h\na.jpg,cat,0.30625,0.35,0.4125,0.3\nb.jpg,,,,,\n",
    ],
)
def test_sheets_of_boxes(load, sheet):
    found = load({"images/a.jpg": None, "images/b.jpg": None, "boxes.csv": sheet})
    assert (found.kind, found.boxes("a.jpg"), found.boxes("b.jpg")) == (
        ("csv", "detect"),
        [("cat", 4, 6, 20.5, 15)],
        [],
    )


def test_read_list_gives_lines_and_looks_from_a_root(tmp_path):
    files(tmp_path, {"pics/cat/a b.jpg": None, "lists/x.txt": "\ufeffcat\\a b.jpg 3\r\n\r\ncat/gone.jpg 1\r\n"})
    first, second = read_list(tmp_path / "lists/x.txt", tmp_path / "pics")
    assert first == (1, str(tmp_path / "pics/cat/a b.jpg"), "3", True)
    assert (second.line, second.found) == (3, False)
    files(tmp_path, {"lists/y.txt": "cat/a b|x y\n"})
    assert read_list(tmp_path / "lists/y.txt", tmp_path / "pics", "|")[0][1:] == (first.path, "x y", True)


ROWS = "".join(f"{n}.5,{'near' if n % 2 else '<1H'},{n * 10}\n" for n in range(30))


def test_a_table_asks_for_its_target_and_keeps_types(load):
    with pytest.raises(ChoiceNeeded) as asked:
        load({"t.csv": "size,place,price\n,far,7\n1,far,\nabc,far,1\n" + ROWS}, "t.csv")
    assert asked.value.choices == ["size", "price"]
    found = load((), "t.csv", target="Price")
    assert found.project.details == {
        "target": "price",
        "columns": {"size": "number", "place": "text", "price": "number"},
    }
    assert next(found.project.index.records()).values == {"size": None, "place": "far", "price": 7}
    assert (found.summary.samples, found.skipped.keys()) == (31, {"t.csv, row 3", "t.csv, row 4"})


def test_shards_join_and_other_tables_are_named(load):
    shards = dict.fromkeys(("train_00.csv", "train_01.csv", "valid_00.csv"), "size,place,price\n" + ROWS)
    found = load(shards | {"test.csv": "size,place\n1,far\n"}, target="price")
    assert found.summary.splits == {"train": 60, "val": 30} and "columns" in found.skipped["test.csv"]


def test_a_table_that_is_mostly_ambiguous_is_refused(load):
    with pytest.raises(LenscastError, match="could mean"):
        load({"t.csv": "a;b\n" + "1,234;5\n" * 9}, target="b")


@pytest.mark.parametrize(
    "typed", ["cafe\u0301 1", "CAFÉ 1", "café 1.", "ｃａｆé 1", "café\t1\0", "\x1b[32mcafé 1\x1b[0m"]
)
@pytest.mark.parametrize(("head", "box"), [("", ""), (",xmin,ymin,xmax,ymax", ",1,2,9,9")])
def test_a_class_is_one_class_however_it_is_typed(load, typed, head, box):
    sheet = f"file,class{head}\n1.jpg,café 1{box}\n2.jpg,{typed}{box}\n"
    assert load({"1.jpg": None, "2.jpg": None, "all.csv": sheet}).classes == ["café 1"]


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [("0", "NaN", None), ("0", "n/a", None), ("cat", "#REF!", None), ("cat", "none", "none")],
)
def test_a_spreadsheets_blank_is_no_class(load, first, second, label):
    found = load({"1.jpg": None, "2.jpg": None, "all.csv": f"file,class\n1.jpg,{first}\n2.jpg,{second}\n"})
    assert found.each("label") == {"1.jpg": first, "2.jpg": label}


def test_a_split_that_is_not_known_is_named(load):
    sheet = "file,class,split\n1.jpg,a,ｔｒａｉｎ\n2.jpg,a,Test.\n3.jpg,a,holdout\n"
    found = load({"1.jpg": None, "2.jpg": None, "3.jpg": None, "all.csv": sheet})
    assert found.records["2.jpg"].split == "test" and "was not used: 1 (first: holdout)" in found.warnings


@pytest.mark.parametrize(
    "box", ["2.5;5;1,100;20", "2,5;5;1.100;20", "2,5;5;1 100;20", "2.500;5.000;1100.000;20.000", "２．５;5;1100;20"]
)
def test_coordinates_past_a_thousand(load, box):
    found = load({"a.png": np.zeros((30, 1200), np.uint8), "all.csv": f"file;xmin;ymin;xmax;ymax\na.png;{box}\n"})
    assert found.boxes("a.png") == [("object", 2.5, 5, 1100, 20)]


def test_a_coordinate_that_could_be_two_numbers_is_not_guessed(load):
    with pytest.raises(LenscastError, match=r"row 2.*could mean 1100 or 1\.1"):
        load({"a.png": None, "all.csv": "file;xmin;ymin;xmax;ymax\na.png;2;5;1.100;20\n"})


@pytest.mark.parametrize("one", ["1.0", "1,00", "1.000000000000000000e+00", "１"])
@pytest.mark.parametrize("file", ["all.txt", "all.tsv"])
def test_a_class_number_is_a_number_and_a_text_stays_as_typed(load, file, one):
    entries = {"a.jpg": None, "b.jpg": None, file: f"a.jpg\t1\nb.jpg\t{one}\n"}
    assert load(entries).classes == ["1"] and load(task="text-recognize").records["b.jpg"].text == one


@pytest.mark.parametrize("suffix", ["png", "ppm", "gif"])
def test_a_list_called_labels_is_no_list_of_classes_whatever_its_images_are(load, suffix):
    labels = {f"{name}.{suffix}": label for name, label in zip("abcd", ["cat", "dog"] * 2, strict=True)}
    found = load(dict.fromkeys(labels) | {"labels.txt": "".join(f"{name} {label}\n" for name, label in labels.items())})
    assert (found.each("label"), found.classes) == (labels, ["cat", "dog"])


def listing(*values):
    names = [f"{number}.jpg" for number in range(len(values))]
    return dict.fromkeys(names) | {"train.txt": "\n".join(map(" ".join, zip(names, values, strict=True)))}


@pytest.mark.parametrize("both", ["0 1", "1 0", "0,1", "1; 0", "0\t1", "1|0"])
def test_several_classes_on_a_line_are_joined_by_name(load, both):
    found = load(listing("0", "0", both, both) | {"classes.txt": "dent\nscratch"})
    assert list(found.each("labels").values()) == [["dent"]] * 2 + [["dent", "scratch"]] * 2
    found = load(task="classify")
    assert list(found.each("label").values()) == ["dent", "dent", "dent+scratch", "dent+scratch"]
    assert "--task multi-label" in found.warnings


@pytest.mark.parametrize(
    ("values", "classes", "warning"),
    [
        (["dent", "scratch", "scratch dent"], {"dent", "scratch", "dent+scratch"}, "several classes, joined"),
        (["dent", "dent;rust"], {"dent", "dent;rust"}, "taken as one"),
        (["0 1", "1 0"], {"0 1", "1 0"}, "taken as one"),
        (["cat", "big cat", "tench, Tinca tinca"], {"cat", "big cat", "tench, Tinca tinca"}, None),
    ],
)
def test_a_label_is_split_only_into_known_classes(load, values, classes, warning):
    found = load(listing(*values * 2), task="classify")
    assert set(found.classes) == classes
    assert warning in found.warnings if warning else "several" not in found.warnings


@pytest.mark.parametrize(
    "sheet",
    [
        "file,class,xmin,ymin,xmax,ymax\na.jpg,cat,20,15,4,6",
        "file,class,ymax,xmax,ymin,xmin,score\na.jpg,cat,15,20,6,4,0.9",
        "file,class,x0,y0,x1,y1\na.jpg,cat,4,6,20,15",
        "file,class,x,y,w,h\na.jpg,cat,20,15,-16,-9",
        "file,class,width,height,x,y,w,h\na.jpg,cat,40,30,4,6,16,9",
        "file,width,height,defect,bbox_x,bbox_y,bbox_width,bbox_height\na.jpg,40,30,cat,4,6,16,9",
        "file,class,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,cat,4,6,20,6,20,15,4,15",
        'file,class,bbox\na.jpg,cat,"[4, 6, 16, 9, 0.8]"',
        "file,class,bbox\na.jpg,cat,0.8 4 6 16 9",
        "a.jpg,4,6,20,15,cat,0.9",
        "a.jpg,cat,0.9,4,6,20,15",
        "a.jpg,4,6,20,15,cat,0.9,checked",
        "a.jpg,40,30,cat,4,6,20,15",
        "a.jpg,40,30,cat,4,6,20,15,0.9",
        "a.jpg,4,6,20,6,20,15,4,15,cat",
    ],
)
def test_a_column_too_many_or_another_order_gives_the_same_box(load, sheet):
    found = load({"a.jpg": None, "all.csv": sheet})
    assert (found.boxes("a.jpg"), found.skipped) == ([("cat", 4, 6, 20, 15)], {})


@pytest.mark.parametrize(
    ("row", "label"), [("4,6,20,15,0.9", "object"), ("4,6,20,15,2", "2"), ("4,6,20,15,0", "0"), ("7,4,6,20,15", "7")]
)
def test_a_number_beside_a_box_is_its_class_or_its_score(load, row, label):
    assert load({"a.jpg": None, "all.csv": f"a.jpg,{row}"}).boxes("a.jpg") == [(label, 4, 6, 20, 15)]


def test_a_bbox_column_holds_corners_where_sizes_would_not_fit(load):
    found = load({"a.jpg": None, "all.csv": "file,bbox\na.jpg,20 10 35 25\na.jpg,30 2 38 9"})
    assert found.boxes("a.jpg") == [("object", 20, 10, 35, 25), ("object", 30, 2, 38, 9)]


@pytest.mark.parametrize("box", ["20,15,20,4,90", "20,15,20,4,1.57079633", "0.5,0.5,0.5,0.13333333,90"])
def test_a_rotated_box_in_a_sheet(load, box):
    assert load({"a.jpg": None, "all.csv": f"file,cx,cy,w,h,angle\na.jpg,{box}"}).boxes("a.jpg") == [
        ("object", 18, 5, 22, 25)
    ]


def test_each_sheet_of_boxes_is_read_with_its_own_list(load):
    sheets = {f"{name}/all.csv": f"file,class,x1,y1,x2,y2\n{name}.jpg,0,1,1,9,9" for name in "ab"}
    found = load(
        sheets | {"a/a.jpg": None, "b/b.jpg": None, "a/classes.txt": "bolt\nnut", "b/classes.txt": "nut\nbolt"}
    )
    assert (found.boxes("a.jpg")[0][0], found.boxes("b.jpg")[0][0]) == ("bolt", "nut")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)


def test_labels_in_a_workbook_with_a_sheet_for_each_split(load, data):
    head = [["Pets"], [], ["File", "Label"]]
    notes = [["Taken on Monday"], ["Ask before you delete 1.jpg"]]
    workbook(data / "pets.xlsx", Notes=notes, Train=[*head, [1, "cat"], [2, "dog"]], Val=[*head, ["3.jpg", "cat"]])
    for found in (load(["1.jpg", "2.jpg", "3.jpg"]), load((), "pets.xlsx")):
        assert (found.each("label"), found.skipped) == ({"1.jpg": "cat", "2.jpg": "dog", "3.jpg": "cat"}, {})
        assert found.each("split") == {"1.jpg": "train", "2.jpg": "train", "3.jpg": "val"}


def test_boxes_in_a_workbook(load, data):
    workbook(data / "x.xlsx", Sheet=[["file", "class", "x1", "y1", "x2", "y2"], ["a.jpg", 1, 4, 6.125, 20, 15]])
    assert load(["a.jpg"]).boxes("a.jpg") == [("1", 4, 6.125, 20, 15)]


def test_a_workbook_of_other_things_leaves_class_folders_alone(load, data):
    workbook(data / "costs.xlsx", Sheet=[["part", "price"], ["lens", 3], ["lamp", 4]])
    assert load(["cat/a.jpg", "dog/b.jpg"]).classes == ["cat", "dog"]
