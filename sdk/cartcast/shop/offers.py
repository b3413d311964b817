from cartcast.shop.folder import ShopFolder


class Offers(ShopFolder):
    pass
