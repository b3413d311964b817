"""A country as its ISO code, from what a source or a browser calls it."""

from functools import cache
from importlib.resources import files

# Where Google's English differs from that of the time zone database.
_GOOGLE_NAMES = """gb united kingdom; kr south korea; kp north korea; cz czechia; tr türkiye;
    ci côte d'ivoire; cd congo - kinshasa; cg congo - brazzaville; ws samoa; as american samoa;
    vi u.s. virgin islands; vg british virgin islands; mo macao; sz eswatini; sz swaziland;
    mk macedonia (fyrom); mk north macedonia; re réunion; cw curaçao; tl timor-leste; xk kosovo;
    sx sint maarten; mf st. martin; vc st. vincent & grenadines; tc turks & caicos islands;
    bq caribbean netherlands; cv cape verde; tr turkey"""
# Chrome still reports these zones under their old names.
_OLD_ZONES = """in asia/calcutta; np asia/katmandu; mm asia/rangoon; vn asia/saigon; ua europe/kiev;
    er africa/asmera; fo atlantic/faeroe; ar america/buenos_aires; ar america/catamarca;
    ar america/cordoba; ar america/jujuy; ar america/mendoza; us america/indianapolis;
    us america/louisville; gl america/godthab; ca america/coral_harbour; fm pacific/truk;
    fm pacific/ponape; ki pacific/enderbury"""
# A browser that hides its zone gives one of these.
_NOWHERE = ("utc", "gmt", "etc/utc", "etc/gmt", "etc/unknown", "atlantic/reykjavik")


@cache
def country_codes() -> dict[str, str]:
    """For each name and time zone in lower case, the code; or "" if it tells nothing."""
    codes = {
        name.replace("st ", "st. ", name.startswith("st ")): code
        for code, name in _rows("iso3166.tab")
    }
    codes |= {zone: code for code, _, zone, *_ in _rows("zone.tab")}
    for entry in f"{_GOOGLE_NAMES};{_OLD_ZONES}".split(";"):
        code, name = entry.split(maxsplit=1)
        codes[name] = codes[name.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")] = code
    offsets = (f"etc/gmt{hours:+}" for hours in range(-14, 13))
    return codes | dict.fromkeys([*_NOWHERE, *offsets], "")


def _rows(table: str) -> list[list[str]]:
    lines = (files("tzdata") / "zoneinfo" / table).read_text("utf-8").lower().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]
