"""`Shop`: every command as a method. Each module beside this one adds the methods of one area.

They import heavy libraries inside their methods, so that a command loads only what it uses.
"""

from collections.abc import Sequence
from pathlib import Path

from cartcast.config import first_config
from cartcast.shop.data import Data
from cartcast.shop.evidence import Evidence
from cartcast.shop.insights import Insights
from cartcast.shop.offers import Offers
from cartcast.shop.operations import Operations
from cartcast.shop.scoring import Scoring
from cartcast.shop.serving import Serving
from cartcast.shop.tags import Tags
from cartcast.shop.training import Training
from cartcast_core.errors import InputError


class Shop(Data, Training, Scoring, Evidence, Insights, Serving, Tags, Offers, Operations):
    """An existing shop folder: its settings, events and model versions."""

    @staticmethod
    def init(
        path: str | Path, *, timezone: str, currency: str, origins: Sequence[str] = ()
    ) -> "Shop":
        """Create a shop folder.

        Args:
            timezone: The IANA zone of the shop's days, as set in its analytics tool.
            currency: The ISO code of the currency that values are in.
            origins: The sites whose pages may read scores, such as `https://shop.example`.
        """
        settings = first_config(timezone, currency, origins)
        file = Path(path).expanduser() / "shop.toml"
        if file.exists():
            raise InputError(f"{path} is a shop already. Edit its shop.toml, or choose a new name.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(settings, "utf-8")
        return Shop(path)


init = Shop.init
