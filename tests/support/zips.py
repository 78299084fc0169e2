"""Zips, and the files of a bot to put in them."""

import io
import zipfile

from arena.sdk.starters import starter_files


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """`files` has each content by its name, or by its `ZipInfo`."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def python_bot(version="1"):
    files = starter_files("python")
    return files | {"bot.py": files["bot.py"].replace('VERSION = "1"', f'VERSION = "{version}"')}
