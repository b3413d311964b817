"""Simulated people for a real Matomo. Each visit buys with chance 0.14, whatever came before."""

import json
import random
from datetime import UTC, datetime

from tests.real.matomo_server import SHOP_URL

START = int(datetime(2025, 3, 3, tzinfo=UTC).timestamp())
DAYS = 28
AT_CHECKOUT = 0.82
_AGENT = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/120.0.0.0 Safari/537.36"
)


def simulate(people=450, *, logins=True, cookies=True, after_a_cart=0.14, otherwise=0.14, seed=0):
    """The hits, and a record of each visit. With `logins`, the user id is set from the checkout on.

    Args:
        after_a_cart: The chance of buying for someone whose last visit left a cart.
    """
    rng, hits, visits = random.Random(seed), [], []
    for number in range(people):
        browser = {"ua": _AGENT, "cip": f"10.{number // 250}.{number % 250}.7", "res": "1280x800"}
        browser |= {"res": f"{1000 + number}x800"}
        cookie, left_cart = f"{rng.getrandbits(63) | 1 << 63:016x}", False
        for day in sorted(rng.sample(range(DAYS), rng.randint(1, 10))):
            time = START + day * 86_400 + rng.randint(3600, 80_000)
            chance = after_a_cart if left_cart else otherwise
            checks_out = rng.random() < chance / AT_CHECKOUT
            buys = checks_out and rng.random() < AT_CHECKOUT
            has_cart = checks_out or rng.random() < 0.2
            sku = f"tea-{rng.randrange(8)}"
            basket = {"idgoal": 0, "revenue": 9, "ec_items": json.dumps([[sku, "", "tea", 9, 1]])}
            user = {"uid": f"customer-{number}@example.test"} if logins else {}
            steps = [("/", {}), (f"/tea/{sku}", {"_pks": sku, "_pkp": 9})]
            steps += [(f"/tea/{sku}", basket)] * has_cart + [("/checkout", user)] * checks_out
            steps += [("/thanks", user | basket | {"ec_id": f"{number}-{day}"})] * buys
            visits.append({"person": number, "cookie": cookie, "start": time, "cart": has_cart})
            visits[-1] |= {"checks_out": checks_out, "buys": buys}
            for page, more in steps:
                identity = {"_id": cookie} if cookies else {}
                hits.append({"cdt": time, "url": SHOP_URL + page, **identity, **browser, **more})
                time += rng.randint(10, 90)
            left_cart = has_cart and not buys
    return sorted(hits, key=lambda hit: hit["cdt"]), visits
