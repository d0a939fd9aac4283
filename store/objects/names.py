"""Tell a relative store path from other text, such as what a user or a cache gives."""

import re

_WORD = r"[A-Za-z0-9][A-Za-z0-9_.+~-]{0,99}"


def is_store_path(text: str) -> bool:
    return bool(re.fullmatch(rf"({_WORD}/){{3}}{_WORD}-[0-9a-f]{{32}}", text))
