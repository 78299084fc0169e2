"""A roster that is a workbook."""

import io
import zipfile
from xml.sax.saxutils import escape

import pytest

HEADER, OTTERS = ["name", "url", "token"], ["Möwen", "http://o.example", "0042"]


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def xlsx(first_row=1, **sheets):
    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    def row(cells, number):
        places = (f"{letter}{number}" for letter in "ABCDE")
        return f'<row r="{number}">{"".join(map(cell, cells, places))}</row>'

    parts, listed, links = {}, "", ""
    for name, rows in sheets.items():
        body = "".join(row(cells, number) for number, cells in enumerate(rows, first_row))
        parts[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        state = "hidden" if name == "hidden" else "visible"
        listed += f'<sheet name="{name}" state="{state}" r:id="{name}"/>'
        links += (
            f'<Relationship Id="{name}" Type="{TYPES}/worksheet" Target="worksheets/{name}.xml"/>'
        )
    parts["xl/workbook.xml"] = f'<workbook xmlns:r="{TYPES}"><sheets>{listed}</sheets></workbook>'
    parts["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    root = f'<Relationship Id="book" Type="{TYPES}/officeDocument" Target="xl/workbook.xml"/>'
    return zipped(parts | {"_rels/.rels": f"<Relationships>{root}</Relationships>"})


def ods(**sheets):
    def cell(value):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{escape(str(value))}</text:p>"
        return f'<table:table-cell office:value-type="{kind}">{text}</table:table-cell>'

    body = ""
    for name, rows in sheets.items():
        lines = (f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        body += f'<table:table table:name="{name}">{"".join(lines)}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{body}</office:document-content>",
        }
    )


TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
each_kind = pytest.mark.parametrize("workbook", [xlsx, ods])


@each_kind
def test_the_sheet_with_the_headings_is_read_as_its_export_would_be(folder, workbook):
    rows = [["Winter Cup"], HEADER, OTTERS, [2048, "http://p.example/?a=1,2", 123456789012]]
    assert folder.roster(workbook(notes=[["Read me"]], teams=rows)) == [
        tuple(OTTERS),
        ("2048", "http://p.example/?a=1,2", "123456789012"),
    ]


@each_kind
@pytest.mark.parametrize(
    ("sheets", "complaint"),
    [
        ({"a": [HEADER, OTTERS], "b": [HEADER]}, 'the sheets "a" and "b" both list bots'),
        ({"a": [HEADER, ["x", "http://x", 1234567890123456789]]}, "line 2: a spreadsheet has"),
        ({"a": [OTTERS]}, "no line has the headings"),
    ],
)
def test_what_is_unclear_is_refused(folder, workbook, sheets, complaint):
    assert complaint in folder.roster_refusal(workbook(**sheets))


def test_a_hidden_sheet_is_passed_over(folder):
    assert folder.roster(xlsx(hidden=[HEADER], teams=[HEADER, OTTERS])) == [tuple(OTTERS)]


def test_a_workbook_past_the_limits_is_refused(folder):
    assert "1 million cells" in folder.roster_refusal(xlsx(1_000_000, a=[HEADER]))
    assert "32 MiB" in folder.roster_refusal(zipped({"content.xml": b" " * (33 << 20)}))
    assert "or no workbook" in folder.roster_refusal(zipped({"word/document.xml": "<a/>"}))
