"""Make small archives. A value is a file's text, or a `Link` or `HardLink`."""

import io
import tarfile
import zipfile

import zstandard


class Link(str):
    pass


class HardLink(str):
    pass


def tar_of(members, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression.replace('zst', '')}") as tar:
        for name, value in members.items():
            member, data = tarfile.TarInfo(name), _bytes(value)
            if isinstance(value, Link | HardLink):
                member.type = tarfile.SYMTYPE if isinstance(value, Link) else tarfile.LNKTYPE
                member.linkname, data = str(value), b""
            member.size, member.mode = len(data), _mode(data)
            tar.addfile(member, io.BytesIO(data))
    return zstandard.compress(buffer.getvalue()) if compression == "zst" else buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in members.items():
            member, data = zipfile.ZipInfo(name), _bytes(value)
            kind = 0o120000 if isinstance(value, Link) else 0o100000
            member.external_attr = (kind | _mode(data)) << 16
            archive.writestr(member, data)
    return buffer.getvalue()


def _bytes(value):
    return value if isinstance(value, bytes) else value.encode()


def _mode(data):
    return 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
