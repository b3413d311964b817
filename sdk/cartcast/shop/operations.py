from cartcast.shop.folder import ShopFolder


class Operations(ShopFolder):
    pass
