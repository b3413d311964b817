"""What contacting some sessions would earn, on an assumption of what a contact does."""

from dataclasses import dataclass

from cartcast.evaluation.compare_results import CloseUp, Moment

# Stands in where the data has no order values.
NOMINAL_ORDER_VALUE = 100.0


@dataclass(frozen=True)
class Targeted:
    """`gain` is the extra profit from its `buyers`, before the cost of its `contacts`."""

    name: str
    contacts: float
    buyers: float
    gain: float

    @property
    def break_even(self) -> float:
        return self.gain / self.contacts

    def profit(self, cost: float) -> float:
        return self.gain - cost * self.contacts


def audiences(detail: CloseUp, moment: Moment, *, margin: float, uplift: float) -> list[Targeted]:
    order_value = detail.order_value if detail.order_value > 0 else NOMINAL_ORDER_VALUE
    found = []
    for name, gains, percent in (
        ("Top 5% by score", detail.gains, 5),
        ("Top 20% by score", detail.gains, 20),
        ("Top 5% by the rule", detail.rule_gains, 5),
        ("Everyone", detail.gains, 100),
    ):
        buyers = gains[percent] * moment.buyers
        gain = buyers * uplift * order_value * margin
        found.append(Targeted(name, moment.sessions * percent / 100, buyers, gain))
    return found
