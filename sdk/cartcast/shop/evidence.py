from cartcast.shop.folder import ShopFolder


class Evidence(ShopFolder):
    pass
