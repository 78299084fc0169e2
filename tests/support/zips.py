"""Archives, and the files of a bot to put in them."""

import io
import tarfile
import zipfile

from arena.sdk.starters import starter_files


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """`files` has each content by its name, or by its `ZipInfo`."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files, compression="gz", **options):
    """`files` has each content by its name. A pair is a link's or a device's type and target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=f"w:{compression}", **options) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (entry.type, entry.linkname), content = content, b""
            data = content.encode() if isinstance(content, str) else content
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def python_bot(version="1"):
    files = starter_files("python")
    return files | {"bot.py": files["bot.py"].replace('VERSION = "1"', f'VERSION = "{version}"')}
