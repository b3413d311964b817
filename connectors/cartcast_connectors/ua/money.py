"""Whether a flattened table's revenue is in micros, as Google exports it, or was divided."""

import polars as pl

from cartcast_core.errors import InputError

MICROS = 1_000_000

# A typical order lies in this range of dollars. It spans less than a factor of MICROS, so only
# one reading of an amount can fall inside it.
_TYPICAL_ORDER = (0.5, 50_000)
_UNITS_PER_DOLLAR = {
    currency: units
    for units, currencies in {
        1: "USD EUR GBP CHF CAD AUD NZD SGD BGN",
        5: "PLN RON BRL ILS DKK SEK NOK CNY HKD AED SAR MYR TRY",
        25: "CZK MXN ZAR THB TWD UAH PHP",
        100: "JPY INR RUB ISK RSD PKR KES",
        400: "HUF CLP KZT NGN",
        2_000: "KRW COP",
        20_000: "IDR VND",
    }.items()
    for currency in currencies.split()
}


def in_units(revenue: pl.Series, currency: str) -> pl.Series:
    """Revenue in whole units. A column whose name ends in `micros` or `units` is taken at that."""
    name = revenue.name.lower()
    amounts = revenue.filter(revenue > 0)
    if name.endswith("micros"):
        return revenue / MICROS
    if name.endswith("units") or amounts.is_empty() or (amounts.round(3) % 1 > 0).any():
        return revenue
    typical = amounts.sort()[len(amounts) // 2]
    least = _TYPICAL_ORDER[0] * _UNITS_PER_DOLLAR.get(currency, 0.3)
    most = _TYPICAL_ORDER[1] * _UNITS_PER_DOLLAR.get(currency, 50_000)
    may_be_units, may_be_micros = typical <= most, typical / MICROS >= least
    if may_be_units == may_be_micros:
        raise InputError(
            f"{revenue.name} {typical:.0f} could be {currency} or millionths of it. Rename the "
            f"column to {revenue.name}_units or {revenue.name}_micros to say which."
        )
    return revenue if may_be_units else revenue / MICROS
