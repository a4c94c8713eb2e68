from released import promises


def test_nothing_promised_has_gone_or_changed(tmp_path):
    """To promise something new: python tests/released/make.py promises"""
    assert sorted(promises.pinned() - promises.today(tmp_path)) == []


def shown(tmp_path, page, function):
    (tmp_path / "page.md").write_text(page)
    return {line for line, has in promises._parameters("f", function, "f", promises.Manual.read(tmp_path)) if has}


def test_only_an_optional_parameter_at_the_end_keeps_a_signature(tmp_path):
    page = "Call `f(a, b)`.\n"
    old = shown(tmp_path, page, lambda a, b=1: None)
    assert old <= shown(tmp_path, page, lambda a, b=1, c=2, *, d=3: None)
    for changed in lambda a: 0, lambda x, b=1: 0, lambda a, b=2: 0, lambda a, c=2, b=1: 0, lambda a, b=1, *, c: 0:
        assert old - shown(tmp_path, page, changed)


def test_an_example_promises_only_the_positions_and_keywords_that_it_uses(tmp_path):
    page = '```python\nf(g("x, y", 2), c=[1, 2])\n```\n\nAnother function takes `b`.\n'
    assert shown(tmp_path, page, lambda a, b=1, c=2: None) == {"f takes an argument at 0", "f(c=2)", "f needs 1"}


def test_a_member_is_promised_only_where_the_manual_speaks_of_its_class(tmp_path):
    page = "## Runs\n\nA `Run` has a `name` and `stop(cache)`.\n\nRead `run.status`.\n\n## Other\n\nSee `x.index`.\n"
    (tmp_path / "page.md").write_text(page)
    manual = promises.Manual.read(tmp_path)
    members = "name", "stop", "status", "cache", "index"
    assert [name for name in members if manual.shows_member("Run", name)] == ["name", "stop", "status"]
