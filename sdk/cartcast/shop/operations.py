"""Looking after a running shop."""

from typing import TYPE_CHECKING

from cartcast.shop.folder import ShopFolder

if TYPE_CHECKING:
    from cartcast.fleet.erasure import Erasure
    from cartcast.fleet.status import ShopStatus


class Operations(ShopFolder):
    def status(self) -> "ShopStatus":
        """Data age, broken tracking, drift, and the live model's quality since it was trained."""
        from cartcast.fleet.status import shop_status

        return shop_status(self)

    def erase(self, visitor_id: str) -> "Erasure":
        """Remove a visitor from the store and the live history, and keep them out of new loads."""
        from cartcast.fleet.erasure import erase

        return erase(self, str(visitor_id))
