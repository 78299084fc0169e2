"""Turns the sheets of a workbook into CSV text, so that one reader serves every roster."""

import csv
import io
import zipfile

from arena.system.errors import ArenaError, quoted
from arena.system.text import printable, shorten

_MAX_UNPACKED_BYTES = 32 << 20
_MAX_CELLS = 1_000_000
_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_FIX = 'Save the sheet of bots as "CSV UTF-8".'


def read_sheets(data: bytes) -> dict[str, str]:
    """Each visible sheet by its name, with one line for each row."""
    import python_calamine as calamine  # most rosters are text

    sheets, cells = {}, 0
    try:
        _refuse_large_archive(data)
        workbook = calamine.load_workbook(io.BytesIO(data))
        for each in workbook.sheets_metadata:
            if each.visible != calamine.SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(each.name)
            last_row, last_column = sheet.end or (0, 0)
            if (cells := cells + (last_row + 1) * (last_column + 1)) > _MAX_CELLS:
                raise ArenaError(
                    f"sheet {quoted(each.name)} reaches row {last_row + 1:,} and column "
                    f"{last_column + 1:,}, and the limit is 1 million cells in all. {_FIX}"
                )
            text = io.StringIO()
            rows = sheet.to_python(skip_empty_area=False)
            csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            sheets[each.name] = text.getvalue()
    except calamine.PasswordError:
        raise ArenaError(f"the workbook has a password. {_FIX}") from None
    except (calamine.CalamineError, zipfile.BadZipFile, OSError, ValueError) as error:
        cause = printable(shorten(str(error), 100))
        raise ArenaError(
            f"this is a workbook that is damaged, or no workbook ({cause}). {_FIX}"
        ) from None
    return sheets


def _refuse_large_archive(data: bytes) -> None:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ArenaError(f"unpacked, the workbook is over the limit of 32 MiB. {_FIX}")


def _cell_text(value: object) -> str:
    """As a spreadsheet would export it, so that a rounded token is still noticed."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value:.15g}" if abs(value) < _EXACT_BELOW else f"{value:.5E}"
    return " ".join(str(value).splitlines())
