"""Reading users' files."""

import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env._support.files import read_limited, read_text
from cascade_env.errors import InputError

NAMES = st.lists(st.sampled_from(["José", "Zoë", "O’Neil", "€5", "×", "“A”", "Ann"]), min_size=1)


@settings(derandomize=True, deadline=None)
@given(
    NAMES,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_alike_however_it_was_saved(names, encoding, ending):
    text = "".join(f"{name}: AS KH\n" for name in names)
    assert read_text(io.BytesIO(text.replace("\n", ending).encode(encoding)), 999, "file") == text


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_a_file_is_read_up_to_its_limit_exactly(size):
    assert read_limited(io.BytesIO(bytes(size)), size, "file") == bytes(size)
    with pytest.raises(InputError, match="larger than the limit"):
        read_limited(io.BytesIO(bytes(size + 1)), size, "file")


def test_a_generous_limit_is_not_allocated(tmp_path):
    (tmp_path / "small").write_bytes(b"state")
    tracemalloc.start()
    try:
        assert read_limited(tmp_path / "small", 4 << 30, "file") == b"state"
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
