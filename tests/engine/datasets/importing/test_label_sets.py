"""Sets of labels are read from columns, lists and folders, and written out again."""

import pytest

from lenscast.datasets import edits, writing
from lenscast.datasets.importing.task_change import change_task
from support.data_files import Imported

IMAGES = dict.fromkeys(["1.jpg", "2.jpg", "3.jpg", "4.jpg"])
SETS = {"1.jpg": ["dent"], "2.jpg": ["dent", "rust"], "3.jpg": [], "4.jpg": ["rust"]}


def sheet(header, *rows, separator=","):
    return "\n".join([header, *(f"{name}{separator}{row}" for name, row in zip(IMAGES, rows, strict=True))])


@pytest.mark.parametrize(
    "text",
    [
        sheet("filename, dent, rust", " 1, 0", " 1, 1", " 0, 0", " 0, 1"),
        sheet("\ufeffFile;dent;rust", "x;", "X;x", ";", ";x", separator=";"),
        sheet("image,dent,rust", "Yes,No", "yes,yes", "no,no", "NO,YES"),
        sheet("image,dent,rust", "1,-1", "1,1", "-1,-1", "-1,1"),
        sheet("image,dent,rust", "1.0,0.0", "1.0,1.0", "0.0,0.0", ",1.0"),
        sheet("image,dent,rust,remark", "1,0,left", "1,1,deep", "0,0,fine", "0,1,old"),
        sheet("image,dent,rust", "１,０", "1E+00,1", "0,0E+00", "0,1"),
        sheet("image,dent,rust,remark", "x,-,n/a", "x,x,", "-,-,n/a", "-,x,n/a"),
        sheet("image,labels", "dent", "dent;rust", "", "rust"),
        sheet("image,tags", "dent", '"rust, Dent"', "none", "rust"),
        sheet("image,labels", "['dent']", "\"['dent', 'rust']\"", "[]", "['rust']"),
        sheet("image,labels", "dent", "dent|rust", "-", "rust"),
        sheet("image,label1,label2", "dent,", "rust,dent", ",", "rust,"),
    ],
)
def test_a_sheet_gives_sets_unasked(load, text):
    found = load(IMAGES | {"labels.csv": text})
    assert found.kind == ("csv", "multi-label")
    assert {name: sorted(map(str.lower, labels)) for name, labels in found.each("labels").items()} == SETS
    assert len(found.classes) == 2 and all(found.each("split").values())


@pytest.mark.parametrize(
    "rows", [("0", "0 1", "", "1"), ("1,0", "1,1", "0,0", "0,1"), ("dent", "rust dent", "", "rust")]
)
def test_a_list_gives_sets_unasked(load, rows):
    found = load(IMAGES | {"all.txt": sheet("", *rows, separator=" "), "classes.txt": "dent\nrust"})
    assert (found.kind, found.classes, found.each("labels")) == (("list", "multi-label"), ["dent", "rust"], SETS)


@pytest.mark.parametrize("unknown", [",,", "1,?,0", "1,about 1,0", "1,#DIV/0!,0", "1,-1,0", "0,0,1"])
def test_a_row_that_does_not_say_is_not_labelled(load, unknown):
    rows = "filename,dent,rust,Unlabeled\n1.jpg,1,1,0\n2.jpg,0,0,0\n3.jpg,0,1,0\n4.jpg,1,0,0\n5.jpg,"
    found = load(IMAGES | {"5.jpg": None, "_classes.csv": rows + unknown})
    assert (found.records["5.jpg"].labels, found.records["2.jpg"].labels) == (None, [])
    assert found.classes == ["dent", "rust"] and "not labelled: 1 (first: 5.jpg)" in found.warnings


def test_a_damaged_row_of_digits_is_not_labelled(load):
    rows = sheet("", "1,0,0,0,", "1,1,0,0,", "0,0,0,0,", "0,1,", separator="\t")
    found = load(IMAGES | {"all.txt": rows, "classes.txt": "dent\nrust\nburr\nchip"})
    assert found.each("labels") == SETS | {"4.jpg": None}


def test_labels_may_be_named_like_other_columns(load):
    found = load(IMAGES | {"a.csv": sheet("file,mask,text", "1,0", "1,1", "0,0", "0,1")})
    assert found.records["2.jpg"].labels == ["mask", "text"]


def test_one_mark_in_each_row_is_a_class_unless_sets_are_asked_for(load):
    found = load(IMAGES | {"_classes.csv": sheet("filename,A+,A+B", "1,0", "0,1", "1,0", "0,1")})
    assert (found.kind, found.classes) == (("csv", "classify"), ["A+", "A+B"])
    assert load(task="multi-label").records["2.jpg"].labels == ["A+B"]


def test_a_row_for_each_label(load):
    names = [f"{number}.jpg" for number in range(8)]
    rows = [f"{name},{label}" for name in names for label in ("dent", "rust")[: 1 + (name > "2")]]
    found = load(dict.fromkeys(names) | {"a.csv": "\n".join(["image,label", *rows])})
    assert (found.records["0.jpg"].labels, found.records["7.jpg"].labels) == (["dent"], ["dent", "rust"])


def test_a_plus_joins_labels_only_when_sets_are_asked_for(load):
    found = load(dict.fromkeys(["dent/1.jpg", "dent+rust/2.jpg", "C++/3.jpg", "dent/4.jpg"]))
    assert (found.kind, found.classes) == (("folders", "classify"), ["C++", "dent", "dent+rust"])
    edits.set_label(project := found.project, [found.records["4.jpg"].id], "burr+dent")
    change_task(project, "multi-label")
    assert sorted(project.classes) == ["C++", "burr", "dent", "rust"]
    assert sorted(each.labels for each in project.index.records()) == [
        ["C++"],
        ["burr", "dent"],
        ["dent"],
        ["dent", "rust"],
    ]
    edits.undo(project)
    assert project.index.get([found.records["4.jpg"].id])[0].labels == ["dent"]


@pytest.mark.parametrize("format", ["csv", "list"])
@pytest.mark.parametrize("classes", [["dent"], ["=1+1", "no vest", "a, b", "label", "7", "ü;x"]])
def test_what_is_written_is_read_back(load, tmp_path, format, classes):
    project = load(IMAGES | {"5.jpg": None}, task="multi-label").project
    for name in classes:
        edits.add_class(project, name)
    for sample, labels in enumerate([classes, [], classes[:1], classes[-1:]], 1):
        edits.set_labels(project, [sample], labels)
    assert not writing.write(project, tmp_path / "out", format).warnings
    again = Imported(tmp_path / "out", tmp_path / "again")
    before = {each.path[-5:]: (each.labels, each.split) for each in project.index.records()}
    assert (again.kind, again.classes) == ((format, "multi-label"), classes)
    assert {name: (each.labels, each.split) for name, each in again.records.items()} == before
