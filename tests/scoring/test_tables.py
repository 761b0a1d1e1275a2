import pytest

from coffea_pu.scoring.tables import Field, by_column, by_row, gain_field, with_gain

SCORES = {"width": 7.274, "width_error": 0.447, "width_gain_over_puppi": 0.1646, "width_gain_over_puppi_error": 0.0491}


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        (Field("", "width"), "7.3 ± 0.4"),
        (Field("", "width", digits=2, signed=True), "+7.27 ± 0.45"),
        (gain_field("", "width_gain_over_puppi"), "+16.5 ± 4.9%"),
        (with_gain("", "width", "puppi", digits=1), "7.3 (+16.5 ± 4.9%)"),
        (with_gain("", "width", "chs", digits=1), "7.3"),
        (Field("", "bias"), "–"),
    ],
)
def test_a_field_writes_its_score(field, cell):
    assert field.cell(SCORES) == cell


def test_a_table_leaves_out_a_field_that_no_method_has():
    scores, fields = {"gnn": SCORES, "chs": {}}, [Field("Width", "width"), Field("Bias", "bias")]
    assert by_column("Z", scores, fields) == [["Z", "gnn", "chs"], ["Width", "7.3 ± 0.4", "–"]]
    assert by_row("Z", scores, fields) == [["Z", "Width"], ["gnn", "7.3 ± 0.4"], ["chs", "–"]]
