"""Random damage to a file's bytes, for property tests of parsers."""

from hypothesis import strategies as st

_INSERTS = st.binary(max_size=4) | st.sampled_from([b"\n", b" ", b"-", b"0", b"9" * 12, b"nan", b"e308"])
damages = st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 2, 9, 200]), _INSERTS), max_size=3)
"""Lists of (where, as a share of the length; how many bytes go; what takes their place)."""


def damaged(content, changes):
    for share, n_removed, inserted in changes:
        place = int(share * len(content))
        content = content[:place] + inserted + content[place + n_removed :]
    return content
