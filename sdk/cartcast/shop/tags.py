from cartcast.shop.folder import ShopFolder


class Tags(ShopFolder):
    pass
