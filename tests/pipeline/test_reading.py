import pytest

from sysmill.core.errors import Fault
from sysmill.core.registry import kind_class
from sysmill.store import contents
from sysmill.store.listing import Listing
from sysmill.workers import reading
from sysmill.workers.status import SIZE, Status


@pytest.mark.parametrize("edited", [False, True])
def test_a_mapped_input_must_rest_until_its_pieces_are_taken(mill, monkeypatch, edited):
    for module in (contents, reading):
        monkeypatch.setattr(module, "MAP_FROM_BYTES", 1)
    kind = kind_class("toy")(kind_class("toy").options_type())
    inputs = Listing(["in/f0.txt"], str(mill.root), True).inputs(kind)
    with (mill.root / "page").open("w+b") as page:
        page.truncate(SIZE)
        status = Status(page.fileno())
    outcomes = reading.Converter(status, kind, inputs, None, lambda _: "train", 1).convert_each({})
    assert next(outcomes)[0].pieces
    if edited:
        mill.write("f0.txt", "other rows")
        with pytest.raises(Fault, match=r"f0\.txt changed while it was read"):
            next(outcomes)
    else:
        assert list(outcomes) == []
