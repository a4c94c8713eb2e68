from released import promises


def test_nothing_promised_has_gone_or_changed(tmp_path):
    """To promise something new: python tests/released/make.py promises"""
    assert sorted(promises.pinned() - promises.today(tmp_path)) == []


def test_only_an_optional_parameter_at_the_end_keeps_a_signature():
    old = set(promises._parameters("f", lambda a, b=1: None))
    assert old <= set(promises._parameters("f", lambda a, b=1, c=2, *, d=3: None))
    for changed in lambda a: 0, lambda x, b=1: 0, lambda a, b=2: 0, lambda a, c=2, b=1: 0, lambda a, b=1, *, c: 0:
        assert old - set(promises._parameters("f", changed))
